from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.filled_log import records
from clawbus.history import events_file
from clawbus.history.replay import replay_file, report
from clawbus_common.events.codec import UnreadableEvent
from clawbus_common.events.request_format import Prompt, message_of
from clawbus_common.events.session import ModelRequested, Referenced
from clawbus_common.history import spilling
from clawbus_common.history.sent_requests import SentRequests
from clawbus_runner.core import model_calls
from clawbus_runner.replay import Replay
from tests.unit.replay.files_helpers import LINES, LOG, WHOLE


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "copy.jsonl"


def fault_in(copy, data):
    copy.write_bytes(data)
    with pytest.raises(UnreadableEvent) as caught:
        list(events_file.read(copy))
    return str(caught.value).lower()


@given(st.integers(0, len(LINES) - 1), st.integers(0), st.integers(1, 255))
def test_any_altered_byte_is_reported_with_its_line(copy, index, place, mask):
    line = bytearray(LINES[index])
    place %= len(line) - 1
    if line[place] == ord(" ") and line[place] ^ mask == ord("\t"):
        return
    line[place] ^= mask
    assert f"line {index + 1} of" in fault_in(copy, b"".join((*LINES[:index], line, *LINES[index + 1 :])))


@given(st.integers(len(LINES[0]), len(WHOLE) - 2))
def test_a_cut_anywhere_is_reported(copy, size):
    assert "truncated" in fault_in(copy, WHOLE[:size])


def test_a_cut_at_a_line_end_and_a_lost_or_added_line_are_reported(copy):
    for count in (1, 2, len(LINES) // 2, len(LINES) - 1):
        assert f"truncated: it stops at line {count}" in fault_in(copy, b"".join(LINES[:count]))
    assert "line 6 of" in fault_in(copy, b"".join((*LINES[:5], *LINES[6:])))
    assert f"line {len(LINES) + 1} of" in fault_in(copy, WHOLE + LINES[3])


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"[" * 100_000, b"\x89PNG\xff", b'{"type":"session","version":3}\n'], ids=len
)
def test_a_foreign_file_is_called_so(copy, data):
    assert "not the header of a clawbus export" in fault_in(copy, data)


def test_a_file_saved_again_reads_the_same(copy):
    for data in (b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n"), WHOLE.rstrip(), WHOLE + b"\n\n"):
        copy.write_bytes(data)
        assert list(events_file.read(copy)) == list(events_file.read(LOG))


async def test_a_prompt_that_todays_code_builds_otherwise_is_shown_and_is_no_damage(monkeypatch, capsys):
    build = model_calls.build_prompt

    def without_headings(state, model):
        draft = build(state, model)
        return replace(
            draft, sources=tuple(Referenced(seq=each.seq, portable=True) for each in draft.sources)
        )

    monkeypatch.setattr(model_calls, "build_prompt", without_headings)
    assert await report(replay_file(LOG, None), strict=False, as_json=False)
    out = capsys.readouterr().out
    assert "the log is intact. Today's code DIFFERS" in out and "differs in: prompt." in out
    assert "] Read the list\n    + Read the list\n" in out
    assert not await report(replay_file(LOG, None), strict=True, as_json=False)


def test_a_changed_message_no_longer_matches_the_requests_digest():
    replay = Replay()
    for record in records(10, 1):
        if record.event.type == "message.accepted":
            record = replace(record, event=record.event.model_copy(update={"text": "Other words"}))
        replay.add(record)
    assert replay.damage == "At event 6: Model request t1.s1 no longer matches its digest."


def test_a_request_may_refer_to_an_event_that_has_left_memory(monkeypatch):
    monkeypatch.setattr(spilling, "SPILL_EVERY", 10)
    sent, session = SentRequests(), list(records(1000, 1))
    for record in session:
        sent.add(record)
    assert session[0].seq not in sent._events
    expected = Prompt("a/b", [message_of(session[0].event)], ())
    request = ModelRequested(
        id="late", model="a/b", max_tokens=1, pieces=(Referenced(seq=1),), digest=expected.digest()
    )
    sent.add(replace(session[-1], seq=2000, event=request))
    assert sent.latest().as_json() == expected.as_json()
