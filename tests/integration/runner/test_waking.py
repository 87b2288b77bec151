"""The end of a background command wakes the agent. The tables of `decide` have the cases in which it does not."""

import re

from clawbus_common.events.exits import ExitIgnored
from tests.fakes.provider import call
from tests.support.harness import until
from tests.support.telegram_channel import Channel

OWNER = {"commands": {"ownerAllowFrom": ["telegram:42"]}}


def script(name):
    """Starts a command that ends once the file `name` exists, and repeats what it hears of the end."""

    def answer(request):
        if ended := re.search(r"(Exit code \d+).*\n(built\w*)\n", request.text, re.DOTALL):
            return f"{ended[1]}: {ended[2]}"
        if request.results:
            return "Started."
        if request.text == "delegate":
            return call("sessions_spawn", task="build")
        if request.text != "build":
            return "NO_REPLY"
        return call(
            "exec", command=f"until [ -e {name} ]; do sleep 0.05; done; echo built; exit 3", background=True
        )

    return answer


def let_end(clawbus, name):
    (clawbus.home.root / "workspace" / name).touch()


async def test_the_chat_hears_once_of_a_command_that_ends_while_the_gateway_is_down(clawbus, telegram):
    channel = Channel(clawbus, telegram)
    channel.configure(config=OWNER)
    clawbus.provider.script = script("go")
    await clawbus.start()
    channel.bot.say(42, "build")
    await channel.outcomes(42, 1)
    await clawbus.stop()
    let_end(clawbus, "go")
    await clawbus.start()
    assert await channel.bot.texts(42, 2) == ["Started.", "Exit code 3: built"]
    turns = [record for record in await clawbus.records() if record.event.type == "turn.started"]
    assert len(turns) == 2 and turns[0].origin == turns[1].origin


async def test_a_sub_agents_command_wakes_its_parent(channel, bot):
    channel.configure(config=OWNER)
    channel.provider.script = script("go-child")
    bot.say(42, "delegate")
    await until(lambda: any(request.text == "Started." for request in channel.provider.requests))
    let_end(channel.clawbus, "go-child")
    assert await bot.texts(42, 2) == ["Started.", "Exit code 3: built"]


async def test_a_jobs_command_is_reported_in_the_jobs_chat(channel, bot):
    channel.configure(config=OWNER)
    bot.meet(42)
    job = ("--at", "1s", "-m", "build", "--session", "isolated", "--to", "telegram:42")
    build = script("go-job")

    def as_job(request):
        if "has ended" in request.text or request.results:
            return build(request)
        return call("exec", command="until [ -e go-job ]; do sleep 0.05; done; echo built", background=True)

    channel.provider.script = as_job
    assert (await channel.clawbus.run("cron", "add", *job)).code == 0
    await bot.texts(42, 1)
    let_end(channel.clawbus, "go-job")
    assert await bot.texts(42, 2) == ["Started.", "Exit code 0: built"]


async def test_the_terminal_finds_the_news_and_a_silent_success_is_none(gateway):
    gateway.provider.play(call("exec", command="true", background=True), "Started.")
    await gateway.run("chat", "--session", "waking", "-m", "quietly")

    async def ignored():
        return [each for each in await gateway.records() if isinstance(each.event, ExitIgnored)]

    await until(ignored)
    gateway.provider.script = script("go-terminal")
    await gateway.run("chat", "--session", "waking", "-m", "build")
    let_end(gateway, "go-terminal")

    async def answered():
        return any(
            getattr(each.event, "text", "") == "Exit code 3: built"
            for each in await gateway.records("out.cli.*")
        )

    await until(answered)
    assert "Exit code 3: built" in (await gateway.run("chat", "--session", "waking", "-m", "/status")).err


async def test_notify_on_exit_can_be_switched_off(gateway, user):
    gateway.configure(tools={"exec": {"notifyOnExit": False}})
    earlier = len(await gateway.events("exit.awaited"))
    (result,) = await gateway.use_tools(("exec", {"command": "echo done", "background": True}), user=user)
    assert "will come to you" not in result
    assert len(await gateway.events("exit.awaited")) == earlier
