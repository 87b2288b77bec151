"""What `forget --older-than` and `log.retention` leave, though nothing has happened in it for that long."""

import asyncio
import re
from datetime import UTC, datetime

from clawbus_common.contracts.memory import ForgetIdleRequest, forget_session
from clawbus_common.events import subjects
from tests.fakes.provider import call, echo
from tests.integration.memory.disk import holding, new_marker
from tests.integration.memory.test_forget import forget, key_of, summarise
from tests.support.harness import until


async def expire(gateway, since=None):
    async with gateway.log() as log:
        return (await forget_session(log, ForgetIdleRequest(since=since or datetime.now(UTC)))).sessions


async def settled(gateway, key, last="reply.forwarded"):
    """A turn's last event follows its answer."""

    async def is_over():
        return (await gateway.records(subjects.session(key)))[-1].event.type == last

    await until(is_over)


async def test_a_session_that_waits_is_not_idle(gateway, tmp_path):
    workspace, released = gateway.new_agent(), asyncio.Event()
    await gateway.ask("hello", user="idle")
    command = "until test -e done; do sleep 0.1; done"
    await gateway.use_tools(("exec", {"command": command, "background": True}), user="command")
    gateway.provider.play(call("exec", command="echo allowed", needs={"folders": [str(tmp_path)]}))
    code = re.search(r"/approve (\w+)", await gateway.ask("go", user="approval"))[1]

    async def script(request):
        if request.text == "hire":
            return "Started." if request.results else call("sessions_spawn", task="slow")
        if request.text == "slow":
            await released.wait()
        return echo(request)

    gateway.provider.script = script
    asking = [asyncio.create_task(gateway.ask(text, user=text)) for text in ("slow", "hire")]
    await until(lambda: sum(request.text == "slow" for request in gateway.provider.requests) == 2)
    await until(lambda: any(r.text == "hire" and r.results for r in gateway.provider.requests))
    assert await expire(gateway) == (key_of("idle", workspace),)

    released.set()
    (workspace / "done").touch()
    assert ["echo: slow" in answer for answer in await asyncio.gather(*asking)] == [True, True]
    await gateway.ask(f"/approve {code} once", user="approval")
    assert "allowed" in gateway.provider.requests[-1].results[0]
    keys = {key_of(name, workspace) for name in ("command", "approval", "slow", "hire")}
    for key in keys:
        await settled(
            gateway, key, "exit.ignored" if key == key_of("command", workspace) else "reply.forwarded"
        )
    assert keys < set(await expire(gateway))


async def test_a_reply_that_telegram_has_not_taken_yet_is_still_sent(channel, bot):
    hook = bot.fail("sendMessage", 429, "Too Many Requests", when=lambda c: "late" in str(c), retry_after=4)
    bot.say(43, "late")
    await bot.caught(hook)
    assert f"agent:main:telegram:{channel.account}:direct:43" not in await expire(channel.clawbus)
    assert await bot.texts(43, 1) == ["echo: late"]


async def test_a_chat_in_use_keeps_its_summary_when_a_session_that_it_quotes_ages_out(gateway, user):
    workspace, marker, gist = gateway.new_agent(), new_marker(), new_marker()
    await gateway.ask("hello", user="source")
    file = summarise(workspace, key_of("source", workspace), f"{marker} " + "and so on " * 200)
    await settled(gateway, key_of("source", workspace))
    since = datetime.now(UTC)
    await gateway.use_tools(("read", {"path": str(file)}), user=user)
    gateway.provider.script = lambda request: f"We agreed on {gist}." if request.is_summary else "Fine."
    assert "Compacted" in await gateway.ask("/compact", user=user)

    assert key_of("source", workspace) in await expire(gateway, since)
    assert holding(gateway.home.root, marker) == set()
    await gateway.ask("and now?", user=user)
    assert gist in gateway.provider.requests[-1]
    await forget(gateway, key_of(user, workspace))
    assert holding(gateway.home.root, gist) == set()
