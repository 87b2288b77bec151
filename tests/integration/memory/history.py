"""Writes sessions into a log, and reads the rows that they became."""

from datetime import date

import duckdb

from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin, Sender, Usage
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.messages import UserMessage
from clawbus_common.events.money import LEDGER, Charge, MoneySettled
from clawbus_common.events.session import ModelResponded, ToolFinished, TurnEnded, TurnStarted


async def say(log, key, message_id, text="Hello", audience=OWNER):
    event = UserMessage(
        id=message_id,
        session_key=key,
        agent_id=key.split(":")[1],
        reply_to=Address(channel="http", chat="c"),
        sender=Sender(id="42"),
        heading="",
        text=text,
    )
    return await log.append(subjects.session(key), event, Origin(cause=message_id, audience=audience))


async def turn(log, key, message_id, audience=OWNER):
    """Four messages, and two model calls that come to 30 tokens in and 5 out."""
    await say(log, key, message_id, "读一下笔记", audience)
    second = Usage(input_tokens=20, output_tokens=3, cache_read_tokens=8)
    for event in (
        TurnStarted(id="t1", messages=(message_id,)),
        ModelResponded(request="t1.s0", model="a/b", text="", usage=Usage(input_tokens=10, output_tokens=2)),
        ToolFinished(request="t1.s0.c0", provider_id="x", name="read", outcome="ok", text="milk\0"),
        ModelResponded(request="t1.s1", model="a/c", text="Buy milk.", usage=second),
    ):
        await log.append(subjects.session(key), event, Origin(cause=message_id, audience=audience))


async def add(log, key, cause, *events):
    for event in events:
        record = await log.append(subjects.session(key), event, Origin(cause=cause, audience=OWNER))
    return record


def ended(turn_id, failure=None, text=""):
    to = Address(channel="http", chat="c")
    reply = ReplyReady(id=turn_id, to=to, in_reply_to=(), text=text, failure=failure)
    return TurnEnded(id=f"{turn_id}.reply", reply=reply)


async def fork(log, key, parent, at):
    return await add(log, key, "fork", SessionForked(session_key=key, agent_id="main", parent=parent, at=at))


async def charge(
    log, key, request, cause, usd, outcome="reported", *, day=date(2026, 3, 1), model="a/b", usage=None
):
    charged = Charge(
        call=f"{subjects.session(key)} {request}",
        agent_id=key.split(":")[1],
        audience="owner",
        cause=cause,
        model=model,
        purpose="answer",
        day=day,
        usd=usd,
    )
    await log.append(
        LEDGER, MoneySettled(charge=charged, outcome=outcome, usage=usage or Usage()), Origin(cause=cause)
    )


def database_file(config):
    return config.home.projections / "duckdb" / "sessions.duckdb"


def sql(config, statement):
    """Only while the service is stopped."""
    with duckdb.connect(database_file(config)) as connection:
        return connection.execute(statement).fetchall()


def all_rows(config):
    return {
        table: sql(config, f"SELECT COLUMNS(*)::VARCHAR FROM {table}")
        for table in ("sessions", "messages", "usage", "events", "tool_arguments", "position")
    }
