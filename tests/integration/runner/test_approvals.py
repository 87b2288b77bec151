import asyncio
import re

import psutil
import pytest

from tests.fakes.provider import Reply, call, echo
from tests.support.harness import until


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


def touching(outside, name):
    return ("exec", {"command": f"touch {outside}/{name}", "needs": {"folders": [str(outside)]}})


def code_in(question):
    return re.search(r"/approve (\w+)", question)[1]


def made(outside):
    return sorted(path.name for path in outside.iterdir())


async def test_once_covers_one_call_task_covers_the_task_and_always_is_config(gateway, outside):
    gateway.new_agent()
    gateway.provider.play(*(Reply(calls=[touching(outside, "a")]) for _ in range(3)), "done")
    question = await gateway.ask("go", user="a")
    assert f"touch {outside}/a" in question and made(outside) == []
    question = await gateway.ask(f"/approve {code_in(question)} once", user="a")
    assert made(outside) == ["a"]
    assert await gateway.ask(f"/approve {code_in(question)} task", user="a") == "done"

    gateway.provider.play(
        Reply(calls=[touching(outside, "a")]), "done", Reply(calls=[touching(outside, "a")]), "unasked"
    )
    question = await gateway.ask("again", user="a")
    assert await gateway.ask(f"/approve {code_in(question)} always", user="a") == "done"
    assert str(outside) in gateway.home.config_file.read_text()
    assert await gateway.ask("elsewhere", user="b") == "unasked"
    assert "Error" not in gateway.provider.requests[-1].results[0]


async def test_calls_that_all_need_the_owner_are_asked_about_one_by_one(gateway, outside, user):
    gateway.provider.play(Reply(calls=[touching(outside, "a"), touching(outside, "b")]), "done")
    first = await gateway.ask("go", user=user)
    second = await gateway.ask(f"/approve {code_in(first)} deny", user=user)
    assert await gateway.ask("/approve", user=user) == "done"
    assert made(outside) == [re.search(r"project/(\w)\n", second)[1]]
    assert sum("refused" in result for result in gateway.provider.requests[-1].results) == 1
    assert (await gateway.post(f"/approve {code_in(first)}", user=user)).status_code == 400


async def test_writing_something_else_withdraws_the_question(gateway, outside, user):
    gateway.provider.play(Reply(calls=[touching(outside, "a")]))
    question = await gateway.ask("go", user=user)
    assert await gateway.ask("never mind", user=user) == "echo: never mind"
    assert (await gateway.post(f"/approve {code_in(question)}", user=user)).status_code == 400
    assert made(outside) == []


@pytest.mark.parametrize(("answer", "files"), [("yes", ["a"]), ("好的。", ["a"]), ("不要", [])])
async def test_a_plain_yes_or_no_answers_the_question(gateway, outside, user, answer, files):
    gateway.provider.play(Reply(calls=[touching(outside, "a")]), "Yes what?", "done")
    await gateway.ask("go", user=user)
    assert await gateway.ask("yes") == "Yes what?"
    assert made(outside) == []
    assert await gateway.ask(answer, user=user) == "done"
    assert made(outside) == files
    assert await gateway.ask(answer, user=user) == f"echo: {answer}"


async def test_the_code_is_needed_only_when_several_requests_wait(gateway, outside):
    gateway.new_agent()
    gateway.provider.script = lambda request: (
        f"made {request.text}" if request.results else Reply(calls=[touching(outside, request.text)])
    )
    codes = [code_in(await gateway.ask(name, user=name)) for name in "ab"]
    refusal = (await gateway.post("/approve once")).json()["error"]["message"]
    assert all(code in refusal for code in codes) and made(outside) == []
    assert await gateway.ask(f"/approve once {codes[0]}") == "made a"
    assert await gateway.ask("/approve once") == "made b"
    assert "No such request" in (await gateway.post("/approve once")).text


@pytest.mark.parametrize(
    ("answer", "said"), [("/approve once", "Approved, once."), ("好", "Approved for this task.")]
)
async def test_a_sub_agents_request_needs_no_code(channel, bot, outside, answer, said):
    started = asyncio.Event()

    async def team(request):
        if request.text == "work":
            await started.wait()
            return "made it" if request.results else Reply(calls=[touching(outside, "a")])
        if request.text == "go":
            return "Started." if request.results else call("sessions_spawn", task="work")
        return echo(request)

    channel.provider.script = team
    bot.say(42, "go")
    await bot.texts(42, 1)
    started.set()
    assert "/approve" in (await bot.texts(42, 2))[1]
    bot.say(42, answer)
    assert sorted((await bot.texts(42, 4))[2:]) == [said, "echo: made it"]
    assert made(outside) == ["a"]


async def test_a_yes_approves_nothing_where_the_question_was_not_shown(channel, bot, outside):
    bot.meet(42)
    channel.provider.play(Reply(calls=[touching(outside, "a")]), "gave up")
    asking = asyncio.create_task(channel.clawbus.ask("go"))
    await bot.texts(42, 1)
    session = (await channel.clawbus.events("approval.filed"))[-1].session_key
    saying_yes = asyncio.create_task(channel.clawbus.ask("yes", headers={"x-clawbus-session-key": session}))

    async def is_queued():
        accepted = await channel.clawbus.events("message.accepted")
        return sum(message.session_key == session for message in accepted) == 2

    await until(is_queued)
    bot.say(42, "no")
    assert (await asking, await saying_yes, made(outside)) == ("gave up", "echo: yes", [])


async def test_nor_does_one_that_was_written_before_the_question_arrived(channel, bot, outside):
    held = bot.hold("sendMessage", when=lambda call: "/approve" in call.params["text"])
    channel.provider.play(Reply(calls=[touching(outside, "a")]))
    bot.say(42, "go")
    await bot.caught(held)
    bot.say(42, "ok thanks")
    await until(lambda: channel.provider.requests[-1].text == "ok thanks")
    held.lift()
    assert "did not run" in (await bot.texts(42, 3))[1]
    assert made(outside) == []


async def test_a_caller_whose_yes_went_on_is_told_that_nothing_ran(gateway, outside, user):
    gateway.provider.play(Reply(calls=[touching(outside, "a")]))
    await gateway.ask("go", user=user)
    assert "did not run" in await gateway.ask("yes, that is fine", user=user)


async def test_a_chat_is_told_that_its_question_is_withdrawn(channel, bot, outside):
    channel.provider.play(Reply(calls=[touching(outside, "a")]))
    bot.say(42, "go")
    await bot.texts(42, 1)
    assert "did not run" in (await channel.exchange(42, "yes, but in another folder"))[1]
    assert made(outside) == []


async def test_an_unanswered_question_expires(channel, bot, outside):
    channel.configure(config={"tools": {"exec": {"approvalSeconds": 1}}})
    channel.provider.play(Reply(calls=[touching(outside, "a")]), "gave up")
    bot.say(42, "go")
    await bot.until(lambda: any(sent.text == "gave up" for sent in bot.sent))
    assert "did not answer in time" in channel.provider.requests[-1].results[0]
    assert made(outside) == []


async def test_a_script_cannot_be_asked_so_the_owners_chat_is_and_only_the_owner_answers(
    channel, bot, outside
):
    bot.meet(42)
    channel.provider.play(Reply(calls=[touching(outside, "a")]), "done")
    asking = asyncio.create_task(channel.clawbus.ask("go"))
    code = code_in((await bot.texts(42, 1))[0])
    bot.say(43, f"/approve {code}")
    assert "Only the owner" in (await bot.texts(43, 1))[0]
    assert made(outside) == []
    bot.say(42, f"/approve {code} allow-once")
    assert (await asking, made(outside)) == ("done", ["a"])
    assert (await bot.texts(42, 2))[1] == "Approved, once."


async def test_with_no_chat_to_ask_in_the_refusal_names_the_grant(gateway, outside):
    (result,) = await gateway.use_tools(touching(outside, "a"))
    assert "tools.exec.grants" in result and str(outside) in result
    assert made(outside) == []


async def test_the_owner_sees_what_a_command_hides(gateway, user):
    gateway.provider.play(call("exec", command="echo a\u202e\x1b[2K```", needs={"network": True}))
    assert "````\necho a\\u202e\\x1b[2K```\n````" in await gateway.ask("go", user=user)


async def test_a_waiting_question_survives_a_crash(clawbus, outside):
    await clawbus.start()
    clawbus.provider.play(Reply(calls=[touching(outside, "a")]), "done")
    question = await clawbus.ask("go", user="a")
    await until(lambda: clawbus.events("timer.set"))
    await clawbus.kill()
    await clawbus.start()
    assert await clawbus.ask(f"/approve {code_in(question)}", user="a") == "done"
    assert (made(outside), len(clawbus.provider.requests)) == (["a"], 2)
    await clawbus.assert_replays()


async def test_stop_ends_a_sleeping_tool_and_makes_no_further_call(gateway, user):
    def sleepers():
        family = psutil.Process(gateway.gateway.pid).children(recursive=True)
        return [child for child in family if child.is_running() and child.name() == "sleep"]

    gateway.provider.script = lambda request: (
        call("exec", command="sleep 90") if request.text == "nap" else echo(request)
    )
    running = asyncio.create_task(gateway.post("nap", user=user))
    (sleeper,) = await until(sleepers)
    assert await gateway.ask("/stop", user=user) == "Stopped."
    await until(lambda: not sleeper.is_running(), timeout=30)
    assert (await running).json()["error"]["type"] == "stopped"
    assert await gateway.ask("next", user=user) == "echo: next"
    assert [request.text for request in gateway.provider.requests] == ["nap", "next"]


async def test_independent_commands_run_together(gateway):
    gateway.new_agent()
    meet = "touch {0}; until [ -e {1} ]; do sleep 0.05; done; echo met"
    results = await gateway.use_tools(*(("exec", {"command": meet.format(*pair)}) for pair in ("ab", "ba")))
    assert ["met" in result for result in results] == [True, True]


async def test_running_work_outlives_a_compaction(gateway, user):
    gateway.provider.play(
        call("exec", command="sleep 77", background=True), "started", "NO_REPLY", "A summary."
    )
    await gateway.ask("start it", user=user)
    await gateway.ask("/compact", user=user)
    await gateway.ask("and?", user=user)
    assert "sleep 77" in gateway.provider.requests[-1].said[0]
    await gateway.ask("/stop", user=user)
