"""Whatever a parser of ours is given, it returns a value or raises its own error.

JSON5 editing, Telegram's Markdown, exported files and SKILL.md have such tests beside their other ones.
"""

import json
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st

from clawbus.openclaw_import.transcripts import stores
from clawbus.openclaw_import.transcripts.parser import read_transcript
from clawbus_bridge.devices.wire import FRAMINGS, Frame, Hangup, Wire
from clawbus_common.errors import ClawbusError
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.request_format import message_of
from clawbus_common.history.imported import events_of
from clawbus_common.text.slash_commands import COMMANDS, argument_of, command_in
from clawbus_router.schedules import calendar
from clawbus_runner.tools.policy import _lists_in
from tests.fakes.provider import history_fault
from tests.support.openclaw_transcripts import Transcript

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just("cut \ud83d"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text"]), inner),
    max_leaves=3,
)


def made_of(*pieces, most=8):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


@given(
    st.sampled_from(FRAMINGS),
    st.binary(max_size=24)
    | st.text(max_size=8)
    | st.dictionaries(st.sampled_from(list(Frame.model_fields)), ANY_JSON, max_size=2).map(
        lambda fields: json.dumps({"type": "listen"} | fields)
    ),
)
async def test_a_devices_frame_is_read_or_ends_the_connection_with_a_reason(framing, data):
    async def receive():
        return {"type": "websocket.receive", "text" if isinstance(data, str) else "bytes": data}

    wire = Wire(SimpleNamespace(receive=receive))
    wire.framing = framing
    try:
        frame = await wire.receive()
    except Hangup as hangup:
        assert hangup.code == 1007 and "frame" in str(hangup)
    else:
        assert frame.type == json.loads(data)["type"] if isinstance(data, str) else data.endswith(frame)


@given(made_of("allow:", "deny:", "tools:", "exec", "- ", "&a ", "*a", "!!x ", "? ", *"\n ,[]{}\"'\0\t，"))
@example("[" * 600)
@example(r'deny: "\UFFFFFFFF"')
@example(r'deny: "\U00110000"')
def test_any_front_matter_of_tools_md_gives_names_or_an_error(text):
    try:
        allow, deny = _lists_in(text)
    except ClawbusError as error:
        assert "TOOLS.md" in str(error)
    else:
        assert all(isinstance(name, str) for name in (*(allow or ()), *deny))


@given(st.sampled_from(list(COMMANDS)), st.sampled_from(" \n\t\u3000\xa0"), st.text(), st.booleans())
def test_a_command_keeps_any_argument_and_needs_its_slash_in_front(name, gap, rest, shouted):
    text = f"/{name.upper() if shouted else name}{gap}{rest}"
    assert (command_in(gap + text), argument_of(gap + text)) == (name, rest.strip())
    assert command_in(f"a{text}") is command_in(f"/{name}/{rest}") is None


CRON_FIELD = st.just("*") | made_of(*"0159*/-,L#W²٣", "31", "MON", "feb", most=4)


@given(
    st.tuples(
        made_of("2030", "9999", "0001", "-01-02", "-12-31", "T23:59", *"Z+-:5m", "14:00"),
        st.none(),
        st.none(),
    )
    | st.tuples(st.none(), made_of(*"019.smhd+- e²٣", "inf", "nan", "ms", most=4), st.none())
    | st.tuples(st.none(), st.none(), st.lists(CRON_FIELD, min_size=5, max_size=6).map(" ".join)),
    st.sampled_from(["UTC", "Asia/Shanghai", "Australia/Lord_Howe"]) | made_of("Asia", *"/.\0+8", most=3),
)
@example((None, None, "² * * * *"), "UTC")
def test_any_schedule_is_refused_or_comes_due_in_the_future(when, zone):
    with suppress(ClawbusError):
        schedule = calendar.parse(*when, zone, NOW)
        following = calendar.next_after(schedule, schedule.first)
        assert schedule.first > NOW and (following is None or following > schedule.first)
        assert calendar.describe(schedule)


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places_in(value[key])


@given(st.sampled_from(["old", "new"]), st.lists(st.tuples(st.integers(0, 999), ANY_JSON), max_size=4))
def test_a_transcript_with_any_values_in_it_gives_a_history_that_can_be_stored_and_sent(generation, changes):
    talk = Transcript("any", generation)
    talk.user("question")
    talk.assistant("looking", calls="ab")
    talk.result("a", "result")
    talk.assistant("answer")
    rows = [json.loads(row) for row in talk.rows]
    for number, value in changes:
        places = list(places_in(rows))
        holder, key = places[number % len(places)]
        holder[key] = json.loads(json.dumps(value))
    stored = stores.Transcript("any", "", lambda: enumerate(json.dumps(r).encode() for r in rows))
    messages = tuple(line.message for line in read_transcript(stored, []) if line)
    batch = HistoryImported(session_key="", agent_id="", messages=messages)
    assert batch.model_dump_json()
    sent = [message_of(event) for message in messages for event in events_of(batch, message)]
    around = [{"role": role, "content": "text"} for role in ("system", "user")]
    assert not history_fault([*around, *sent, around[1]])
