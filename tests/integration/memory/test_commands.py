import asyncio
from datetime import datetime

from tests.fakes.provider import call
from tests.integration.memory.history import say


async def test_a_real_turn_is_listed_and_survives_a_rebuild(gateway, user):
    gateway.provider.play(call("read", path="AGENTS.md"), "Done.")
    assert await gateway.ask("Read your instructions.", user=user) == "Done."

    sessions = (await gateway.run("sessions", "list", "--json")).json()
    key = f"agent:main:openresponses-user:{user}"
    expected = {"agentId": "main", "audience": "owner", "messages": 4, "inputTokens": 20, "outputTokens": 10}
    [session] = [each for each in sessions if each["key"] == key]
    assert session.items() >= expected.items()
    assert datetime.fromisoformat(session["updatedAt"]).tzinfo is not None

    table = (await gateway.run("sessions", "list", "--agent", "main")).out
    [line] = [line for line in table.splitlines() if line.endswith(key)]
    assert line.split()[2:] == ["4", "20", "10", "owner", key]

    assert (await gateway.run("rebuild", "--json")).json()["sessions"] == len(sessions)
    assert session in (await gateway.run("sessions", "list", "--json")).json()


async def test_ten_thousand_sessions_are_listed_newest_first(clawbus):
    await clawbus.start_broker()
    await clawbus.start_service("memory")
    assert (await clawbus.run("sessions", "list", "--json")).json() == []

    keys = [f"agent:{'retired' if number % 4 == 0 else 'main'}:u{number}" for number in range(10_100)]
    async with clawbus.log() as log:
        for start in range(0, len(keys), 100):
            await asyncio.gather(*(say(log, key, "m1") for key in keys[start : start + 100]))
        await say(log, keys[7], "m2")

    sessions = (await clawbus.run("sessions", "list", "--json")).json()
    assert sorted(session["key"] for session in sessions) == sorted(keys)
    assert (sessions[0]["key"], sessions[0]["messages"]) == (keys[7], 2)
    retired = (await clawbus.run("sessions", "list", "--agent", "retired", "--json")).json()
    assert sorted(session["key"] for session in retired) == sorted(keys[::4])


async def test_an_unknown_agent_is_named(gateway):
    result = await gateway.run("sessions", "list", "--agent", "nobody", "--json")
    assert (result.code, result.out) == (1, "")
    assert "There is no agent 'nobody'. The agents are: main." in result.err


async def test_whatever_is_not_running_is_named(clawbus):
    result = await clawbus.run("sessions", "list")
    assert result.code == 1
    assert "No gateway is running" in result.err

    await clawbus.start_broker()
    async with clawbus.log():
        result = await clawbus.run("rebuild")
    assert result.code == 1
    assert "The memory service is not running" in result.err
