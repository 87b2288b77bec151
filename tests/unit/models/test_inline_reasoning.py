import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_runner.models.parsing.inline_reasoning import ReasoningFilter, split

BITS = ["<think>", "</think>", "<thinking>", "</thinking>", "<", "<th", "`", "```", " ", "\n", "a", "想"]


def shown(pieces):
    reader = ReasoningFilter()
    return "".join(map(reader.feed, pieces)) + reader.finish(), reader.reasoning


@given(st.lists(st.sampled_from(BITS)).map("".join), st.integers(1, 9))
def test_how_a_stream_is_cut_into_chunks_changes_nothing(text, size):
    assert shown(text[start : start + size] for start in range(0, len(text), size)) == shown([text])


@given(st.lists(st.sampled_from([bit for bit in BITS if "think" not in bit])).map("".join))
def test_text_without_tags_is_kept_whole(text):
    assert split(f"{text}.") == ("", f"{text}.")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\n<think>hm</think>\n\nYes.", "Yes."),
        ("Yes,<thinking>hm</thinking> sure.", "Yes, sure."),
        ("hm, so\n</think>\n\nYes.", "Yes."),
        ("<think>hm, so", ""),
        ("Put it between <think> and </think> tags.", "Put it between <think> and </think> tags."),
        ("Models open with <think> and go on.", "Models open with <think> and go on."),
        ("```\n<think>hm</think>\n```", "```\n<think>hm</think>\n```"),
        ("```\n</think>\n```", "```\n</think>\n```"),
    ],
)
def test_only_reasoning_is_taken_out(text, answer):
    assert split(text)[1] == answer
