"""One question for a task: what an answer covers, and where the question goes."""

import asyncio
import json
import re

import pytest

from tests.fakes.git_server import git
from tests.fakes.provider import Reply, call
from tests.fakes.telegram_groups import FakeGroup
from tests.support.commands import python
from tests.support.device import awake, paired
from tests.support.harness import until

TEAM = {
    "agents": {"list": [{"id": "main", "subagents": {"allowAgents": ["*"]}}, {"id": "coder"}]},
    "tools": {"agentToAgent": {"enabled": True}},
    "pipelines": {
        "ship": {"steps": [{"agentId": "coder", "prompt": name} for name in ("one", "two", "three")]}
    },
}


@pytest.fixture
def shop(tmp_path):
    """A repository whose code lies deep inside."""
    shop = tmp_path / "code" / "shop"
    (shop / "src" / "cart").mkdir(parents=True)
    (shop / "src/cart/total.py").write_text("total = 1 - 1\n")
    git(shop, "init", "-q")
    git(shop, "add", ".")
    git(shop, "commit", "-qm", "Begin")
    return shop


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    return tmp_path / "other"


def code_in(question):
    return re.search(r"/approve (\w+)", question)[1]


def writing(path):
    return call("write", path=str(path), content="x")


def steps(*replies):
    """The reply that follows as many tool results as the request has."""
    return lambda request: replies[min(sum(m["role"] == "tool" for m in request.messages), len(replies) - 1)]


def by_task(**scripts):
    """Chooses a script by the first word of the session's first message."""

    def script(request):
        first = next(name for said in request.said for name in scripts if said.startswith(name))
        return scripts[first](request)

    return script


def hiring(*tasks, then=lambda request: "all done"):
    def script(request):
        if len(request.said) > 1:
            return then(request)
        return (
            "NO_REPLY" if request.results else Reply(calls=[("sessions_spawn", {"task": t}) for t in tasks])
        )

    return script


@pytest.mark.parametrize(
    ("first", "answer"), [("read", "yes"), ("exec", "/approve"), ("exec", "/approve task")]
)
async def test_a_fix_and_its_commit_take_one_question(gateway, shop, user, first, answer):
    file = shop / "src/cart/total.py"
    gateway.provider.play(
        call("read", path=str(file))
        if first == "read"
        else call("exec", command="ls", workdir=str(file.parent)),
        call("edit", path=str(file), oldText="-", newText="+"),
        call("exec", command=f"cd {shop} && git commit -qam Fix"),
        "fixed",
    )
    assert f"It needs: reading and writing {shop}\n" in await gateway.ask("fix it", user=user)
    assert await gateway.ask(answer, user=user) == "fixed"
    assert git(shop, "show", "HEAD:src/cart/total.py") == "total = 1 + 1"

    gateway.provider.play(call("read", path=str(file)))
    assert "/approve" in await gateway.ask("another message", user=user)


async def test_a_yes_keeps_the_folder_and_not_the_variable(gateway, other, user):
    gateway.provider.play(
        call(
            "exec", command=f"echo ${{#PATH}} > {other}/a", needs={"folders": [str(other)], "env": ["PATH"]}
        ),
        call("exec", command=f"touch {other}/b"),
        call("exec", command="true", needs={"env": ["PATH"]}),
    )
    assert "for this task, and the rest once" in await gateway.ask("go", user=user)
    assert "It needs: the variable PATH" in await gateway.ask("yes", user=user)
    assert (other / "b").exists()


async def test_always_saves_the_folder_for_all_and_the_network_for_the_prefix(gateway, other, user):
    gateway.new_agent()
    needs = {"folders": [str(other)], "network": True}
    gateway.provider.play(
        call("exec", command="git version", needs=needs), "done", writing(other / "a"), "unasked"
    )
    await gateway.ask("go", user=user)
    assert await gateway.ask("/approve always", user=user) == "done"
    assert await gateway.ask("next", user=user) == "unasked"
    saved = (await gateway.run("config", "get", "agents.list", "--json")).json()
    assert saved[-1]["tools"]["exec"]["grants"] == [
        {"folders": [str(other)]},
        {"prefix": "git version", "network": True},
    ]
    assert f"Granted paths: {other}" in gateway.provider.requests[-1].system


async def test_an_unconfined_command_is_granted_by_itself(gateway, other, user):
    gateway.provider.play(
        call("exec", command=f"touch {other}/a", needs={"unconfined": True}),
        call("exec", command=f"touch {other}/b"),
        call("exec", command=f"touch {other}/c", needs={"unconfined": True}),
    )
    assert "no confinement" in await gateway.ask("go", user=user)
    assert f"{other}/c" in await gateway.ask("/approve task", user=user)
    assert [path.name for path in other.iterdir()] == ["a"]


async def test_sub_agents_ask_the_caller_once_and_the_parent_keeps_the_grant(gateway, shop, user):
    def closing(request):
        return "all done" if request.results else writing(shop / "parent")

    children = {name: steps(writing(shop / "src" / name), "written") for name in ("one", "two", "three")}
    gateway.provider.script = by_task(go=hiring(*children, then=closing), **children)
    assert str(shop) in await gateway.ask("go", user=user)
    assert await gateway.ask("yes", user=user) == "all done"
    assert all((shop / name).exists() for name in ("src/one", "src/two", "src/three", "parent"))


async def test_a_second_question_reaches_whoever_answered_the_first(gateway, shop, other, user):
    children = {"one": steps(writing(shop / "a"), "written"), "two": steps(writing(other / "a"), "written")}
    gateway.provider.script = by_task(go=hiring(*children), **children)
    first = await gateway.ask("go", user=user)
    second = await gateway.ask(f"/approve {code_in(first)} deny", user=user)
    assert "No such request" in (await gateway.post(f"/approve {code_in(first)}", user=user)).text
    assert await gateway.ask(f"/approve {code_in(second)}", user=user) == "all done"
    assert [(folder / "a").exists() for folder in (shop, other)] == [
        str(shop) in second,
        str(other) in second,
    ]


async def test_a_pipelines_steps_share_one_question(gateway, shop, user):
    gateway.configure(**TEAM)
    names = ("one", "two", "three")
    gateway.provider.script = by_task(**{name: steps(writing(shop / name), f"{name} done") for name in names})
    question = await gateway.ask("/pipeline ship it", user=user)
    assert await gateway.ask(f"/approve {code_in(question)}", user=user) == "three done"
    assert all((shop / name).exists() for name in names)


async def test_a_colleague_has_the_grant_for_this_task_only(gateway, shop, user):
    gateway.configure(**TEAM)
    sending = call("sessions_send", agentId="coder", message="help")
    gateway.provider.play(writing(shop / "a"), sending, writing(shop / "b"), "helped", "done")
    await gateway.ask("go", user=user)
    assert await gateway.ask("yes", user=user) == "done"
    gateway.provider.play(sending, writing(shop / "c"), "refused", "over")
    assert "coder asks" in await gateway.ask("again", user=user)
    assert await gateway.ask("no", user=user) == "over"
    assert [(shop / name).exists() for name in "abc"] == [True, True, False]


async def test_a_tasks_grant_and_its_sub_agents_question_survive_a_crash(clawbus, shop, other):
    clawbus.env["HOME"] = str(shop.parents[1])
    await clawbus.start()
    touching = call("exec", command="cd ~/code/shop && touch b")
    child = steps(writing("~/code/shop/src/a"), writing(other / "a"), touching, "written")
    clawbus.provider.script = by_task(go=hiring("work"), work=child)
    await clawbus.ask("go", user="a")
    second = await clawbus.ask("/approve", user="a")
    await clawbus.kill()
    await clawbus.start()
    assert await clawbus.ask(f"/approve {code_in(second)}", user="a") == "all done"
    assert (shop / "b").exists()
    await clawbus.assert_replays()


async def test_a_sub_agent_asks_in_the_topic_where_the_task_began(channel, bot, other):
    group = FakeGroup(channel.group, [42], [bot])
    channel.configure(groups={str(group.id): {"audience": "owner", "requireMention": False}})
    parent, child = hiring("work"), steps(writing(other / "a"), "written")
    channel.provider.script = lambda request: (child if request.text == "work" else parent)(request)
    bot.say(group.id, "go", sender=42, topic=8)
    await bot.until(lambda: any(sent.buttons for sent in bot.sent))
    ((id_, question),) = [each for each in bot.messages.items() if each[1].buttons]
    assert (question.chat, question.thread) == (group.id, 8)
    bot.press(id_, "This task", sender=42)
    await bot.until(lambda: any(sent.text == "all done" for sent in bot.sent))
    assert (other / "a").exists()


async def test_a_steered_message_stays_in_the_task(channel, bot, shop):
    written = asyncio.Event()

    async def script(request):
        if request.text == "and b":
            return "both" if request.results else writing(shop / "b")
        if not request.results:
            return writing(shop / "a")
        await written.wait()
        return call("read", path=str(shop / "a"))

    async def is_queued():
        return (await channel.clawbus.events("message.accepted"))[-1].text == "and b"

    channel.provider.script = script
    bot.say(42, "go")
    await bot.texts(42, 1)
    bot.say(42, "/approve")
    await until(lambda: len(channel.provider.requests) == 2)
    bot.say(42, "and b")
    await until(is_queued)
    written.set()
    assert (await bot.texts(42, 3))[1:] == ["Approved for this task.", "both"]


async def test_the_turn_that_a_commands_end_wakes_is_in_the_task(channel, bot, other):
    command = f"cd {other}; until [ -e go ]; do sleep 0.05; done; echo built"
    building = call("exec", command=command, background=True, needs={"folders": [str(other)]})
    channel.provider.play(building, "started", writing(other / "a"), "noted")
    bot.say(42, "build")
    await bot.texts(42, 1)
    bot.say(42, "/approve")
    await bot.texts(42, 3)
    (other / "go").touch()
    assert (await bot.texts(42, 4))[3] == "noted" and (other / "a").exists()


async def test_the_desktop_needs_no_question_and_a_guest_knows_nothing(channel, bot, other):
    channel.configure(config={"terminals": {"outputDirs": [str(other)]}})
    channel.provider.play(writing(other / "a"), call("exec", command=f"touch {other}/b"), "saved")
    bot.say(42, "save it")
    assert await bot.texts(42, 1) == ["saved"]
    assert len({request.system for request in channel.provider.requests}) == 1
    assert f"on the desktop: {other}" in channel.provider.requests[-1].system

    channel.provider.play(writing(other / "c"), "cannot")
    bot.say(43, "save it")
    assert await bot.texts(43, 1) == ["cannot"]
    assert "## Machine" not in channel.provider.requests[-1].system
    assert sorted(path.name for path in other.iterdir()) == ["a", "b"]


async def test_full_mode_frees_the_file_tools_and_says_so(gateway, other):
    gateway.new_agent(tools={"exec": {"mode": "full"}})
    await gateway.use_tools(("write", {"path": str(other / "a"), "content": "x"}))
    request = gateway.provider.requests[-1]
    assert (other / "a").exists() and "not confined" in request.system
    assert "unconfined" in json.dumps(request.body["tools"]) and "set needs" not in json.dumps(
        request.body["tools"]
    )


async def test_forget_erases_what_a_task_was_granted(gateway, other, user):
    gateway.provider.play(writing(other / "a"), "done")
    await gateway.ask("go", user=user)
    await gateway.ask("yes", user=user)
    key = (await gateway.events("access.granted"))[-1].session_key
    assert (await gateway.run("forget", key, "--yes")).code == 0
    assert not [record for record in await gateway.records("control.grants.>") if key in repr(record.event)]


async def test_the_terminal_chat_gets_a_sub_agents_question(gateway, other):
    gateway.new_agent()
    gateway.provider.script = by_task(go=hiring("work"), work=steps(writing(other / "a"), "written"))
    assert str(other) in (await gateway.run("chat", "-m", "go")).out
    assert (await gateway.run("chat", "-m", "/approve")).out.strip() == "all done"
    assert (other / "a").exists()


async def test_a_device_is_asked_for_a_folder_and_never_to_lift_confinement(gateway, other):
    lifting = call("exec", command=f"touch {other}/b", needs={"unconfined": True})
    gateway.provider.script = by_task(go=hiring("work"), work=steps(writing(other / "a"), lifting, "written"))
    async with awake(gateway, *paired(gateway)) as device:
        await device.send_text("go")
        assert "Say yes or no" in " ".join(await device.hears_until("/approve"))
        await device.send_text("好的")
        await device.hears_until("all done")
    assert [path.name for path in other.iterdir()] == ["a"]
    assert any("no chat in which to ask" in request for request in gateway.provider.requests)


async def test_a_host_is_asked_for_once_and_is_closed_to_the_next_task(gateway, user):
    async def hello(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nzebra")
        writer.close()

    async with await asyncio.start_server(hello, "127.0.0.1", 0) as server:
        host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        gateway.configure(tools={"web": {"fetch": {"allowHosts": [host]}}})
        fetch = python(f"import urllib.request; print(urllib.request.urlopen('http://{host}/').read())")
        again = call("exec", command=f"true && {fetch}")
        gateway.provider.play(
            call("exec", command=fetch, needs={"hosts": [host]}), again, "done", again, "over"
        )
        assert f"It needs: the host {host}\n" in await gateway.ask("go", user=user)
        assert await gateway.ask("yes", user=user) == "done"
        assert "zebra" in gateway.provider.requests[-1].results[-1]
        assert await gateway.ask("next", user=user) == "over"
        assert "zebra" not in gateway.provider.requests[-1].results[-1]
