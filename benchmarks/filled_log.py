"""Fills a log with sessions as a gateway would have recorded them, without running one.

The real core decides every request, so the sessions replay. They have tool calls, compactions, and
Chinese and English text. Only `session.*` is written.
"""

import asyncio
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random

from clawbus_common.bus.log import Log
from clawbus_common.events import session, subjects
from clawbus_common.events.base import OWNER, Address, Origin, Sender, Usage
from clawbus_common.events.codec import Envelope, Event, Record, encode
from clawbus_common.events.messages import UserMessage
from clawbus_common.home.paths import Home
from clawbus_runner.core.decide import decide
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.state import State
from clawbus_runner.core.tool_results import finished
from tests.support.bare_broker import stored_log

SENTENCES = (
    "Please look at the notes from Tuesday and tell me what is still open.",
    "The train leaves at 7:45, so there is time for breakfast.",
    "Three invoices are unpaid, and the oldest is from March.",
    "The backup finished without errors last night.",
    "明天下午三点提醒我给房东打电话。",
    "这周的预算还剩多少？",
    "我把会议纪要整理好了，一共有五项待办。",
)
MODEL = session.ModelSpec(ref="fake/main", context_window=128_000, max_tokens=8192)
SETTINGS = session.Settings(
    models=(MODEL,),
    max_steps=50,
    history_limit=100,
    compaction=session.CompactionSettings(keep_recent_tokens=20_000, timeout_seconds=60, flush=True),
)
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
PROMPT = session.PromptChanged(
    size="full",
    system="\n".join(SENTENCES * 20),
    tools=tuple(
        {
            "type": "function",
            "function": {"name": name, "description": " ".join(SENTENCES[:4]), "parameters": PARAMETERS},
        }
        for name in ("read", *(f"tool_{number}" for number in range(15)))
    ),
    tool_tokens=1500,
)
TURNS_WITH_TOOLS = 0.4
PACE = timedelta(seconds=1)
BATCH = 500


def key_of(number: int) -> str:
    return f"agent:main:filled-{number}"


async def fill_home(home: Home, events: int, sessions: int) -> list[str]:
    """For a home in which nothing runs. Returns the sessions' keys."""
    async with stored_log(home.log) as log:
        return await fill(log, events, sessions)


async def fill(log: Log, events: int, sessions: int) -> list[str]:
    """Writes whole turns until there are `events`, and returns the keys. Nobody else may write meanwhile."""
    last = await log.head()
    for record in records(events, sessions, after=last):
        envelope = Envelope(time=record.time, origin=record.origin, after=record.after, event=record.event)
        if record.seq % BATCH:
            await log.client.publish(record.subject, encode(envelope))
        else:
            await log.jetstream.publish(record.subject, encode(envelope), timeout=60)
        last = record.seq
    async with asyncio.timeout(60):
        while await log.head() != last:
            await asyncio.sleep(0.01)
    return [key_of(number) for number in range(sessions)]


def records(events: int, sessions: int, *, after: int = 0) -> Iterator[Record]:
    """The sessions take turns, and each has at least one."""
    random = Random(1)
    states = [State()] * sessions
    seq, turns, time = after, 0, datetime.now(UTC) - PACE * events
    while seq - after < events or turns < sessions:
        number, turns = turns % sessions, turns + 1
        key, state = key_of(number), states[number]
        trace = f"00-{random.getrandbits(128):032x}-{random.getrandbits(64):016x}-01"
        origin = Origin(cause=f"message-{seq}", audience=OWNER, trace=trace)
        waiting: list[Event] = [_message(random, key, origin.cause, time)]
        while waiting:
            seq, time, event = seq + 1, time + PACE, waiting.pop(0)
            previous = None if isinstance(event, UserMessage) else state.head
            record = Record(seq, subjects.session(key), time, origin, previous, event)
            state = evolve(state, record)
            yield record
            if pending := state.pending_at(seq):
                waiting = _results(random, state, pending.request)
            elif not waiting and (decision := decide(state)):
                waiting = [decision.event]
        states[number] = state


def _text(random: Random, most_sentences: int) -> str:
    return " ".join(random.choices(SENTENCES, k=random.randint(1, most_sentences)))


def _message(random: Random, key: str, message_id: str, time: datetime) -> UserMessage:
    return UserMessage(
        id=message_id,
        session_key=key,
        agent_id="main",
        reply_to=Address(channel="cli", chat=key),
        sender=Sender(id="owner"),
        heading=f"{time:%a %Y-%m-%d %H:%M}",
        text=_text(random, 3),
        from_owner=True,
    )


def _results(random: Random, state: State, request: Event) -> list[Event]:
    match request:
        case session.TurnStarted():
            context: list[Event] = (
                [] if state.settings else [session.SettingsChanged(settings=SETTINGS), PROMPT]
            )
            return [*context, session.ContextLoaded(request=request.id)]
        case session.ModelRequested():
            is_first = request.purpose == "answer" and state.turn and not state.turn.steps
            calls = []
            if is_first and random.random() < TURNS_WITH_TOOLS:
                call_id, arguments = f"{request.id}.c0", '{"path": "notes.md"}'
                calls = [session.ToolCall(id=call_id, provider_id=call_id, name="read", arguments=arguments)]
            response = session.ModelResponded(
                request=request.id,
                model=request.model,
                text="" if calls else _text(random, 8),
                calls=tuple(calls),
                purpose=request.purpose,
                usage=Usage(input_tokens=request.input_tokens, output_tokens=random.randint(20, 200)),
            )
            return [response]
        case session.ToolRequested():
            return [finished(state, request.id, "ok", _text(random, 30))]
        case session.TurnEnded():
            return [session.ReplyForwarded(request=request.id)]
    raise NotImplementedError(f"A filled log has no result for {request.type}.")
