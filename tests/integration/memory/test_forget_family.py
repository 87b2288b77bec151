"""Forgetting, with the memory service alone and events that the tests append."""

import random

import pytest

from clawbus_common.bus.log import Conflict
from clawbus_common.contracts.memory import (
    REBUILD,
    ForgetSessionRequest,
    RebuildRequest,
    all_sessions,
    forget_session,
)
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin, Sender
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.events.messages import DelegatedTask, Delegation, UserMessage
from clawbus_common.events.provenance import REDACTED
from clawbus_common.events.session import ToolFinished
from tests.integration.memory.disk import holding, new_marker
from tests.integration.memory.history import sql, turn

CHAT = Address(channel="http", chat="one for all")
ORIGIN = Origin(cause="the same for all", audience=OWNER)


def quote(text, *lenders):
    borrowed = tuple(map(subjects.session, lenders))
    return ToolFinished(
        request="t1.s1.c0", provider_id="x", name="read", outcome="ok", text=text, borrowed=borrowed
    )


async def exchange(log, key, text, parent=None):
    said = {"id": new_marker(), "sender": Sender(id="42"), "text": text}
    await log.append(subjects.inbound(CHAT), MessageReceived(address=CHAT, **said), ORIGIN)
    fields = {"session_key": key, "agent_id": "main", "reply_to": CHAT, "heading": "", **said}
    delegation = Delegation(kind="subagent", depth=1, root_chat=CHAT, root_message=said["id"])
    accepted = (
        DelegatedTask(delegation=delegation, parent=parent, **fields) if parent else UserMessage(**fields)
    )
    await log.append(subjects.session(key), accepted, ORIGIN)
    reply = ReplyReady(id=said["id"], to=CHAT, in_reply_to=(said["id"],), text=text, session_key=key)
    await log.send_reply(reply, ORIGIN, since=0)


@pytest.mark.parametrize("seed", range(3))
async def test_a_session_takes_its_descendants_and_its_quotes_along_and_nothing_else(
    log, memory, tmp_path, seed
):
    chance = random.Random(seed)
    keys = [f"agent:main:{number}" for number in range(7)]
    parents = {key: chance.choice([None, *keys[:index]]) for index, key in enumerate(keys)}
    texts = {}
    for key in keys + chance.sample(keys, len(keys)):
        texts[marker := new_marker()] = {key}
        await exchange(log, key, f"{marker} " * chance.choice([1, 1, 9000]), parents[key])
        lenders = chance.sample(keys, chance.randint(1, 2))
        texts[marker := new_marker()] = {key, *lenders}
        await log.append(subjects.session(key), quote(marker, *lenders), ORIGIN)

    gone = set()
    async with memory():
        for target in chance.sample(keys, 3):
            if target in gone:
                continue
            family = {target}
            for key in keys:
                family |= {key} if parents[key] in family else set()
            assert (
                set((await forget_session(log, ForgetSessionRequest(key=target))).sessions) == family - gone
            )
            gone |= family
            readable = str([record.event async for record in log.read(">")])
            for marker, sessions in texts.items():
                assert bool(holding(tmp_path, marker)) == (marker in readable) == sessions.isdisjoint(gone)
            assert {session.key for session in await all_sessions(log)} == set(keys) - gone
            for key in set(keys) - gone:
                async for record in log.read(subjects.session(key)):
                    if record.lenders:
                        erased = any(subjects.session(each) in record.lenders for each in gone)
                        assert record.redacted == (record.event.text == REDACTED) == erased


async def test_costs_stay_through_a_rebuild_and_are_not_the_new_sessions(config, log, memory):
    key, costs = (
        "agent:main:a",
        "SELECT seq, epoch(time), audience, agent_id, model, input_tokens FROM usage ORDER BY seq",
    )
    await turn(log, key, "m1")
    async with memory():
        await all_sessions(log)
    before = sql(config, costs)
    async with memory():
        await forget_session(log, ForgetSessionRequest(key=key))
        counts = await REBUILD.call(log, RebuildRequest())
        assert (counts.sessions, counts.messages, counts.model_calls) == (0, 0, 2)
    assert sql(config, costs) == before
    async with memory():
        await turn(log, key, "m2")
        assert [session.input_tokens for session in await all_sessions(log)] == [30]


async def test_an_append_that_loses_its_race_leaves_no_body_behind(log, tmp_path):
    marker = new_marker()
    with pytest.raises(Conflict):
        await log.append(subjects.session("a"), quote(marker, "b"), ORIGIN, after=7)
    assert holding(tmp_path, marker) == set()
