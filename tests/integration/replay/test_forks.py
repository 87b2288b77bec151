import asyncio

import pytest

from clawbus_common.contracts.memory import ForgetSessionRequest, all_sessions, forget_session
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.history import forks
from tests.fakes.provider import Reply, call, echo
from tests.support.harness import until


def into(key):
    return {"headers": {"x-openclaw-session-key": key}}


async def fork(gateway, key, at=None):
    async with gateway.log() as log:
        return await forks.fork(log, key, at)


async def seq_of(gateway, key, event_type):
    return next(
        (r.seq for r in await gateway.records(subjects.session(key)) if r.event.type == event_type), 0
    )


async def forget(gateway, key):
    async with gateway.log() as log:
        gone = await forget_session(log, ForgetSessionRequest(key=key))
        return set(gone.sessions), {session.key for session in await all_sessions(log)}


async def test_a_fork_goes_on_from_the_cut_through_either_door_and_can_be_forked(gateway):
    key, provider = "agent:main:trunk", gateway.provider
    await gateway.ask("one", **into(key))
    await gateway.ask("two", **into(key))
    at = await seq_of(gateway, key, "turn.ended")

    branch = (await gateway.run("fork", key, "--at", str(at), "--json")).json()["key"]
    assert branch in [each["key"] for each in (await gateway.run("sessions", "list", "--json")).json()]
    assert len(provider.requests) == 2

    assert (await gateway.run("chat", "--session", branch, "-m", "three")).out.strip() == "echo: three"
    assert provider.requests[-1].said == ["one", "three"]
    twig, early_twig = await fork(gateway, branch), await fork(gateway, branch, at)
    await gateway.ask("four", **into(twig))
    assert provider.requests[-1].said == ["one", "three", "four"]
    await gateway.ask("five", **into(early_twig))
    assert provider.requests[-1].said == ["one", "five"]
    await gateway.ask("six", **into(key))
    assert provider.requests[-1].said == ["one", "two", "six"]


async def test_a_front_end_that_resends_only_its_own_chat_keeps_what_the_fork_inherited(gateway):
    await gateway.ask("one", **into("agent:main:resent"))
    branch = await fork(gateway, "agent:main:resent")
    await gateway.ask("two", **into(branch))
    said = [("user", "two"), ("assistant", "echo: two"), ("user", "three")]
    body = {"model": "clawbus", "messages": [{"role": role, "content": text} for role, text in said]}
    await gateway.http.post("/v1/chat/completions", json=body, **into(branch))
    assert gateway.provider.requests[-1].said == ["one", "two", "three"]


async def test_a_cut_in_mid_call_repeats_no_side_effect(gateway):
    key = "agent:main:writing"
    await gateway.use_tools(("write", {"path": "once.txt", "content": "x"}), **into(key))
    (gateway.workspace / "once.txt").unlink()

    await gateway.ask(
        "and now?", **into(await fork(gateway, key, await seq_of(gateway, key, "tool.started")))
    )
    assert "forked before the call ended" in gateway.provider.requests[-1]
    assert not (gateway.workspace / "once.txt").exists()


async def test_a_report_goes_to_the_parent_alone(gateway):
    key, release = "agent:main:hiring", asyncio.Event()

    async def script(request):
        if request.text == "hire" and not request.results:
            return call("sessions_spawn", task="slow job")
        if "slow job" in request.text:
            await release.wait()
            return "the findings"
        return echo(request)

    gateway.provider.script = script
    asking = asyncio.create_task(gateway.ask("hire", **into(key)))
    branch = await fork(gateway, key, await until(lambda: seq_of(gateway, key, "work.began")))
    assert await gateway.ask("/stop", **into(branch))
    release.set()
    assert await asking == "echo: the findings"
    assert await gateway.ask("anything?", **into(branch)) == "echo: anything?"
    assert "the findings" not in gateway.provider.requests[-1]


async def test_a_fork_and_its_colleagues_send_nothing_to_the_owners_chat(gateway, channel):
    team = {
        "agents": {"list": [{"id": "main"}, {"id": "coder"}]},
        "tools": {"agentToAgent": {"enabled": True}},
    }
    channel.configure(config=team)
    await channel.exchange(42, "hello")
    key = f"agent:main:telegram:{channel.account}:direct:42"
    branch = await fork(gateway, key)
    calls = [("message", {"message": "psst"}), ("cron", {"action": "add", "at": "1h", "message": "tea"})]
    results = []

    def script(request):
        if request.results:
            results.extend(request.results)
        elif request.text == "try":
            return Reply(calls=[*calls, ("sessions_send", {"agentId": "coder", "message": "try too"})])
        elif "try too" in request.text:
            return Reply(calls=calls[:1])
        return "done"

    gateway.provider.script = script
    await gateway.ask("try", **into(branch))
    assert sum("Not sent: this conversation is a fork" in result for result in results) == 2, results
    (job,) = [event.job for event in await gateway.events("job.added")]
    assert (job.to.channel, job.to.chat) == ("cli", branch)
    assert [record.event.text for record in await channel.records("out", 42)] == ["echo: hello"]


async def test_a_fork_keeps_a_guests_audience(gateway, channel):
    channel.configure(config={"commands": {"ownerAllowFrom": ["telegram:42"]}})
    (gateway.workspace / "MEMORY.md").write_text("The safe's code is 4711.")
    await channel.exchange(43, "hello")
    branch = await fork(gateway, f"agent:main:telegram:{channel.account}:direct:43")
    await gateway.ask("what do you know?", **into(branch))
    assert gateway.provider.requests[-1].said == ["hello", "what do you know?"]
    assert "4711" not in gateway.provider.requests[-1]
    assert {str(r.origin.audience) for r in await gateway.records(subjects.session(branch))} == {
        "person:telegram:43"
    }


async def test_forgetting_goes_down_to_forks_and_reruns_and_never_up(gateway):
    key = "agent:main:family"
    await gateway.ask("a quokka", **into(key))
    before = [record for record in await gateway.records() if "a quokka" in str(record.event)]
    first, second = await fork(gateway, key), await fork(gateway, key)
    await gateway.ask("a wombat", **into(second))
    twig = await fork(gateway, second)
    async with gateway.log() as log:
        reruns = [(await forks.rerun(log, key, model=None, todays_workspace=False)).key for _ in range(2)]

    for child in (first, reruns[0]):
        gone, left = await forget(gateway, child)
        assert gone == {child} and key in left
    records = await gateway.records()
    assert all(record in records for record in before)

    gone, left = await forget(gateway, key)
    assert gone == {key, second, twig, reruns[1]} and not gone & left
    assert not [r for r in await gateway.records() if "quokka" in str(r.event) or "wombat" in str(r.event)]


async def test_a_fork_loses_inherited_text_when_its_lender_is_forgotten(gateway):
    lender, key = "agent:main:lender", "agent:main:borrower"
    await gateway.ask("a numbat", **into(lender))
    await gateway.use_tools(("sessions_history", {"sessionKey": lender}), **into(key))
    branch = await fork(gateway, key)
    await gateway.ask("first", **into(branch))
    assert "numbat" in gateway.provider.requests[-1]

    await forget(gateway, lender)
    await gateway.ask("second", **into(branch))
    assert "numbat" not in gateway.provider.requests[-1]


async def test_a_wrong_key_or_sequence_is_named(gateway):
    await gateway.ask("one", **into("agent:main:short"))
    for at in (-1, 0, 10**30):
        with pytest.raises(ClawbusError, match=f"no event {at} to fork at"):
            await fork(gateway, "agent:main:short", at)
    result = await gateway.run("fork", "agent:main:nobody", "--at", "1")
    assert result.code == 1 and "There is no session" in result.err
