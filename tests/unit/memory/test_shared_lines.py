"""The diffs of shared memory."""

from hypothesis import given
from hypothesis import strategies as st

from clawbus_memory.shared.lines import revise


@given(st.lists(st.lists(st.sampled_from("abcdef"), max_size=8), max_size=5))
def test_each_diff_turns_one_version_into_the_next(versions):
    lines = []
    for number, version in enumerate(versions):
        revision, text, at = revise(lines, version, f"session.{number}"), [line.text for line in lines], 0
        for line in revision.diff.splitlines():
            if line.startswith("@@"):
                start, count = map(int, line.split()[2].split(","))
                at = start - bool(count)
            elif line.startswith("-"):
                assert text.pop(at) == line[1:]
            else:
                text.insert(at, line[1:])
                at += 1
        assert text == version
        lines = revision.lines
