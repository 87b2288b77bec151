import asyncio
from datetime import UTC, datetime

import pytest

from clawbus_common.config.schema import Config
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_router.routing.resets import reset_before
from tests.fakes.provider import Reply, call, echo
from tests.support.harness import until


def hold_first(provider, first=None):
    """Keeps the first model call waiting until the returned event is set."""
    release = asyncio.Event()

    async def script(request):
        if len(provider.requests) == 1:
            await release.wait()
            return first or echo(request)
        return echo(request)

    provider.script = script
    return release


async def accepted(clawbus, key, count):
    async def enough():
        records = await clawbus.records(subjects.session(key))
        return sum(record.event.type == "message.accepted" for record in records) >= count

    await until(enough)


@pytest.mark.parametrize(
    ("mode", "requests"),
    [
        ("followup", [["one"], ["one"], ["one", "two"], ["one", "two", "three"]]),
        ("collect", [["one"], ["one"], ["one", "two", "three"]]),
        ("steer", [["one"], ["one", "two", "three"]]),
    ],
)
async def test_messages_in_mid_turn_follow_the_queues_mode(channel, bot, mode, requests):
    channel.configure(config={"messages": {"queue": {"mode": mode}}})
    release = hold_first(channel.provider, call("read", path="SOUL.md"))
    bot.say(42, "one")
    await until(lambda: channel.provider.requests)
    bot.say(42, "two")
    bot.say(42, "three")
    await accepted(channel.clawbus, f"agent:main:telegram:{channel.account}:direct:42", 3)
    release.set()
    await bot.until(lambda: any(sent.text == "echo: three" for sent in bot.sent))
    assert [request.said for request in channel.provider.requests] == requests


async def test_interrupt_drops_the_running_turn_for_the_newest_message(channel, bot):
    channel.configure(config={"messages": {"queue": {"byChannel": {"telegram": "interrupt"}}}})
    hold_first(channel.provider)
    bot.say(42, "one")
    await until(lambda: channel.provider.requests)
    assert await channel.exchange(42, "two") == ["echo: two"]


async def test_stop_ends_the_turn_and_tells_each_waiting_caller(gateway, user):
    hold_first(gateway.provider)
    running = asyncio.create_task(gateway.post("one", user=user))
    await until(lambda: gateway.provider.requests)
    waiting = asyncio.create_task(gateway.post("two", user=user))
    await accepted(gateway, f"agent:main:openresponses-user:{user}", 2)

    assert "working, step 1; messages waiting: 1" in await gateway.ask("/status", user=user)
    assert await gateway.ask("/stop", user=user) == "Stopped. Waiting messages dropped: 1."
    assert [(await each).json()["error"]["type"] for each in (running, waiting)] == ["stopped", "stopped"]
    assert await gateway.ask("three", user=user) == "echo: three"
    assert [request.text for request in gateway.provider.requests] == ["one", "three"]


async def test_commands_call_no_model_and_stay_out_of_the_history(gateway, user):
    answers = {
        "/help": "/compact",
        "/STATUS": "Model: fake/main",
        "/context": "AGENTS.md: ",
        "/tools": "`read`",
        "/whoami": "the owner",
        "/model": "fake/spare",
        "/think": "left to the model",
        "/verbose": "off, on, full",
        "/skill": "/skill NAME",
        "/stop": "Stopped.",
    }
    for command, expected in answers.items():
        assert expected in await gateway.ask(command, user=user), command
    await gateway.ask("/etc/hosts is what?", user=user)
    assert [request.said for request in gateway.provider.requests] == [["/etc/hosts is what?"]]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("/model nowhere/x", "nowhere"),
        ("/model gpt", "provider"),
        ("/model openai/", "provider/id"),
        ("/think harder", "none of: off"),
        ("/skill nothing go", "no skill 'nothing'"),
        ("/approve 12345678", "No such request"),
    ],
)
async def test_a_wrong_command_says_why(gateway, user, command, cause):
    assert cause in (await gateway.post(command, user=user)).json()["error"]["message"]
    assert await gateway.ask("hi", user=user) == "echo: hi"
    assert [request.model for request in gateway.provider.requests] == ["main"]


async def test_model_and_new_hold_for_their_session_alone(gateway, user):
    gateway.configure(agents={"defaults": {"models": {"fake/spare": {"alias": "cheap"}}}})
    for text in ["one", "/model cheap", "two", "/new", "three", "/model default", "four"]:
        await gateway.ask(text, user=user)
    await gateway.ask("other")
    assert [(request.model, request.said) for request in gateway.provider.requests] == [
        ("main", ["one"]),
        ("spare", ["one", "two"]),
        ("spare", ["three"]),
        ("main", ["three", "four"]),
        ("main", ["other"]),
    ]


async def test_a_guest_has_the_commands_but_cannot_choose_what_the_owner_pays_for(channel, bot):
    for command in ("/whoami", "/model fake/spare", "/think high", "/approve"):
        bot.say(43, command)
    texts = await bot.texts(43, 4)
    assert sum("telegram:43, a guest" in text for text in texts) == 1
    assert sum("Only the owner" in text for text in texts) == 3


async def test_skill_puts_the_skills_instructions_into_the_turn(gateway):
    folder = gateway.new_agent() / "skills/greet"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(
        "---\nname: greet\ndescription: Greets.\n---\nSay it with {baseDir}/words."
    )
    await gateway.ask("/skill greet the team")
    (request,) = gateway.provider.requests
    assert f"Say it with {folder}/words." in request.text
    assert "Say it with" not in request.system


@pytest.mark.parametrize(
    ("level", "lines"),
    [("on", ["… read nothing.txt", "✗ read nothing.txt → Error: nothing.txt does not exist."]), ("off", [])],
)
async def test_the_user_sees_each_tool_start_and_end(gateway, user, level, lines):
    await gateway.say_live(f"/verbose {level}", session=user)
    gateway.provider.play(Reply("Looking.", calls=[("read", {"path": "nothing.txt"})]), "Not there.")
    seen = []
    await gateway.say_live("look", session=user, on_progress=seen.append)
    assert [progress.text for progress in seen if progress.kind == "note"] == lines
    assert "".join(progress.text for progress in seen if progress.kind == "text") == "Looking.Not there."


async def test_an_idle_session_starts_afresh(gateway, user):
    await gateway.ask("one", user=user)
    gateway.configure(session={"reset": {"mode": "idle", "idleMinutes": 60}})
    await gateway.ask("two", user=user)
    gateway.configure(session={"reset": {"mode": "idle", "idleMinutes": 1e-6}})
    await gateway.ask("three", user=user)
    assert [request.said for request in gateway.provider.requests[1:]] == [["one", "two"], ["three"]]


@pytest.mark.parametrize(
    ("session", "limit"),
    [
        ({}, None),
        ({"reset": {"mode": "daily"}}, "2026-03-01T04:00+08:00"),
        ({"reset": {"mode": "daily", "atHour": 2}}, "2026-03-02T02:00+08:00"),
        ({"reset": {"mode": "daily", "idleMinutes": 30}}, "2026-03-02T02:30+08:00"),
        ({"reset": {"mode": "daily"}, "resetByType": {"direct": {"mode": "none"}}}, None),
        (
            {
                "resetByType": {"direct": {"mode": "none"}},
                "resetByChannel": {"telegram": {"idleMinutes": 60}},
            },
            "2026-03-02T02:00+08:00",
        ),
    ],
)
def test_a_reset_follows_the_users_clock_and_the_most_specific_rule(session, limit):
    config = Config.model_validate(
        {"session": session, "agents": {"defaults": {"userTimezone": "Asia/Shanghai"}}}
    )
    message = MessageReceived(
        id="m", address=Address(channel="telegram", chat="1"), sender=Sender(id="1"), text=""
    )
    three_at_night = datetime(2026, 3, 1, 19, tzinfo=UTC)
    assert reset_before(config, message, three_at_night) == (limit and datetime.fromisoformat(limit))
