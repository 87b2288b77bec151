"""What the dashboard asks of the memory service."""

from datetime import UTC, datetime

from clawbus_common.contracts.memory import (
    FIND_SESSIONS,
    FORGET,
    RECENT_FAILURES,
    RUNNING_TURNS,
    SESSIONS_OF_CAUSE,
    CauseRequest,
    FailuresRequest,
    ForgetSessionRequest,
    Nothing,
    SessionSearchRequest,
    all_sessions,
)
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.delivery import Part, SendRefused
from clawbus_common.events.session import ModelFailed, ToolRequested, TurnStarted
from tests.integration.memory.history import add, charge, ended, fork, say, turn

MAIN = "agent:main:main"
HELPER = "agent:helper:Kitchen"
FORK = "agent:main:fork:1"


async def find(log, **sought):
    return await FIND_SESSIONS.call(log, SessionSearchRequest(**sought))


async def test_sessions_are_found_by_agent_key_and_text(log, memory):
    await turn(log, MAIN, "m1")
    await say(log, HELPER, "m2", "前言" * 100 + "明天去北京 100% by Train" + "后记" * 100)
    await say(log, MAIN, "m3", "Thanks")
    await charge(log, MAIN, "t1.s0", "m1", 0.25)
    await charge(log, MAIN, "t1.s1", "m1", 9, outcome="failed")

    async def keys(**sought):
        return [session.key for session in (await find(log, **sought)).sessions]

    async with memory():
        assert [(s.key, s.usd, s.messages) for s in (await find(log)).sessions] == [
            (MAIN, 0.25, 5),
            (HELPER, 0, 1),
        ]
        assert (await find(log, key=MAIN)).sessions[0].snippet == "Thanks"
        assert await keys(offset=1) == await keys(agent_id="helper") == await keys(text="kitchen") == [HELPER]
        assert await keys(text="train 北京") == await keys(text="%") == [HELPER]
        assert await keys(text="北京 milk") == await keys(text="' OR 1=1 --") == await keys(text="{x}") == []
        beyond = await find(log, offset=5)
        assert (beyond.total, beyond.sessions) == (2, ())
        [match] = (await find(log, text="北京")).sessions
        assert "明天去北京" in match.snippet
        assert (match.snippet[0], match.snippet[-1], len(match.snippet)) == ("…", "…", 162)


async def test_a_fork_is_listed_before_it_has_a_message_and_is_forgotten_with_its_parent(log, memory):
    await turn(log, MAIN, "m1")
    forked = await fork(log, FORK, MAIN, at=3)
    async with memory():
        newest, _ = await all_sessions(log)
        assert (newest.key, newest.parent, newest.forked_at, newest.messages) == (FORK, MAIN, 3, 0)
        assert newest.updated_at == forked.time
        assert [session.key for session in (await find(log, parent=MAIN)).sessions] == [FORK]
        assert (await FORGET.call(log, ForgetSessionRequest(key=MAIN, dry_run=True))).sessions == (MAIN, FORK)


async def test_the_work_of_one_message_spans_sessions(log, memory):
    await turn(log, MAIN, "m0")
    await turn(log, MAIN, "m1")
    await turn(log, HELPER, "m1")
    for cause, usd in (("m0", 4), ("m1", 0.5), ("m1", 0.25)):
        await charge(log, MAIN, "t1.s0", cause, usd)
    await charge(log, HELPER, "t1.s0", "m1", None)
    async with memory():
        work = await SESSIONS_OF_CAUSE.call(log, CauseRequest(cause="m1"))
    assert [(s.key, s.first_seq, s.last_seq) for s in work.sessions] == [(MAIN, 6, 10), (HELPER, 11, 15)]
    assert {cost.call: cost.usd for cost in work.calls} == {
        f"{subjects.session(MAIN)} t1.s0": 0.75,
        f"{subjects.session(HELPER)} t1.s0": None,
    }


async def test_a_turn_runs_until_it_ends(log, memory):
    async def running():
        return [
            (t.session_key, t.turn, t.doing, t.name) for t in (await RUNNING_TURNS.call(log, Nothing())).turns
        ]

    await say(log, MAIN, "m1")
    async with memory():
        assert await running() == []
        await add(log, MAIN, "m1", TurnStarted(id="t1", messages=("m1",)))
        assert await running() == [(MAIN, "t1", "starting", None)]
        await add(log, MAIN, "m1", ToolRequested(id="t1.s0.c0", name="exec"))
        assert await running() == [(MAIN, "t1", "tool", "exec")]
        await add(log, MAIN, "m1", ended("t1"))
        assert await running() == []


async def test_each_failure_is_listed_once(log, memory):
    busy = ModelFailed(request="t1.s0", model="a/b", fault="transient", reason="Busy.")
    await say(log, MAIN, "m1")
    await add(log, MAIN, "m1", busy, busy, ended("t1"))
    await add(log, MAIN, "m2", busy, ended("t2", "model", "No model answered."))
    await add(log, MAIN, "m3", ended("t3", "stopped"))
    refused = SendRefused(part=Part(reply="r", reply_seq=1, count=1, limit=9), reason="Blocked.")
    await log.append(subjects.delivery(Address(channel="telegram", chat="7")), refused, Origin(cause="m4"))
    async with memory():
        failures = (await RECENT_FAILURES.call(log, FailuresRequest())).failures
        assert not (await RECENT_FAILURES.call(log, FailuresRequest(since=datetime.now(UTC)))).failures
    assert [(f.kind, f.name, f.reason, f.session_key) for f in failures] == [
        ("delivery", "telegram", "Blocked.", None),
        ("turn", None, "No model answered.", MAIN),
        ("model", "a/b", "Busy.", MAIN),
    ]
