"""A word goes in through each feature that copies text. After `forget`, no byte of the home holds it."""

import asyncio
import sys
from functools import partial

from clawbus_common.config.live import LiveConfig
from clawbus_common.events.messages import parent_of
from clawbus_common.events.provenance import REDACTED
from clawbus_common.history.backup.temp_files import temp_file_for
from clawbus_memory.forgetting.deleting import MANY_MESSAGES
from tests.fakes.provider import Failure, call, echo
from tests.integration.memory.disk import holding, new_marker
from tests.integration.memory.test_forget import forget, key_of
from tests.integration.memory.test_job_erasure import has_ended
from tests.support.harness import until
from tests.support.tasks import over_http, terminals, use

PIPELINE = {
    "agents": {"list": [{"id": "main"}]},
    "pipelines": {
        "blog": {"steps": [{"agentId": "main", "prompt": name} for name in ("Plan", "Write", "Edit")]}
    },
}


async def children(gateway, parent):
    keys = [
        event.session_key for event in await gateway.events("message.accepted") if parent_of(event) == parent
    ]
    return list(dict.fromkeys(keys))


def writing(marker):
    def script(request):
        if request.text.startswith("Plan"):
            return "A plan."
        if request.text.startswith("Write"):
            return f"A draft on {marker}."
        return (
            f"Polished: {request.text.rpartition('so far')[2]}" if request.text.startswith("Edit") else "OK."
        )

    return script


async def test_a_long_session_goes_while_another_chat_is_in_mid_turn(gateway, user):
    marker, released = new_marker(), asyncio.Event()
    for _ in range(MANY_MESSAGES // 8):
        await gateway.ask(marker, user=user)

    async def slow(request):
        await released.wait()
        return echo(request)

    gateway.provider.script = slow
    other = asyncio.create_task(gateway.ask("still here", user=f"{user}-other"))
    await until(lambda: gateway.provider.requests[-1].text == "still here")
    server = (gateway.home.run / "nats.lock").read_text()
    assert (await gateway.run("forget", key_of(user), "--yes", "--json")).json()["sessions"] == [key_of(user)]
    assert holding(gateway.home.root, marker) == set()
    assert (gateway.home.run / "nats.lock").read_text() != server
    released.set()
    assert await other == "echo: still here"
    assert sum(request.text == "still here" for request in gateway.provider.requests) == 1
    assert await gateway.ask("hello", user=user) == "echo: hello"


async def test_a_pipelines_step_takes_the_later_steps_and_the_answer_along(gateway, user):
    marker = new_marker()
    gateway.configure(**PIPELINE)
    gateway.provider.script = writing(marker)
    assert marker in await gateway.ask("/pipeline blog cats", user=user)
    await gateway.ask("thanks", user=user)
    fork = (await gateway.run("fork", key_of(user), "--json")).json()["key"]
    assert (await gateway.run("replay", key_of(user), "--current-workspace")).code == 0
    _, write, edit = await children(gateway, key_of(user))

    assert (await forget(gateway, write)).sessions == (write, edit)
    assert holding(gateway.home.root, marker) == set()
    for key in (key_of(user), fork):
        await gateway.ask("and now?", headers={"x-openclaw-session-key": key})
        assert REDACTED in gateway.provider.requests[-1] and "thanks" in gateway.provider.requests[-1]
    assert holding(gateway.home.root, marker) == set()
    await gateway.assert_replays()


async def test_a_tasks_receipt_loses_what_a_step_wrote(gateway, user, tmp_path):
    marker = new_marker()
    gateway.configure(**PIPELINE, terminals=terminals(tmp_path))
    gateway.provider.script = writing(marker)
    async with over_http(gateway, "pipeline") as client:
        assert marker in await use(client, "run_task", user_input="/pipeline blog cats")
    step = [e for e in await gateway.events("message.accepted") if e.text.startswith("Write")][-1]
    await forget(gateway, step.session_key)
    assert holding(gateway.home.root, marker) == set()


async def test_what_a_sub_agents_log_showed(channel, bot):
    gateway, marker = channel.clawbus, new_marker()

    def script(request):
        if "hired you" in request.system:
            return "Finished." if request.results else call("read", path=marker)
        return (
            call("sessions_spawn", task="look") if request.text == "hire" and not request.results else "OK."
        )

    gateway.provider.script = script
    bot.say(42, "hire")
    await bot.texts(42, 2)
    (child,) = await children(gateway, f"agent:main:telegram:{channel.account}:direct:42")
    bot.say(42, f"/subagents log {child}")
    await bot.until(lambda: any(marker in sent.text for sent in bot.sent_to(42)))
    await forget(gateway, child)
    assert holding(gateway.home.root, marker) == set()
    gateway.provider.script = echo
    assert (await channel.exchange(42, "next"))[-1] == "echo: next"


async def test_a_hooks_body_its_result_and_its_failure(channel, bot):
    gateway, marker, token = channel.clawbus, new_marker(), "hook-token-0123456789"
    bot.meet(42)
    channel.configure(config={"hooks": {"bell": {"token": token}}})
    for answer in (f"Someone said {marker}.", Failure(400, f"Cannot parse {marker}.")):
        gateway.provider.script = lambda _, answer=answer: answer
        sent = await gateway.http.post(
            "/hooks/bell", content=marker, headers={"Authorization": f"Bearer {token}"}
        )

        call_id = sent.json()["id"]
        await until(partial(has_ended, gateway, call_id))
        await forget(gateway, f"agent:main:{call_id}")
        assert holding(gateway.home.root, marker) == set()


async def test_what_other_sessions_looked_up_or_were_told(gateway, user):
    marker, reader = new_marker(), f"{user}-reader"
    gateway.configure(tools={"sessions": {"visibility": "all"}})
    await gateway.ask(f"The zebra is called {marker}.", user=user)
    await gateway.use_tools(
        ("cron", {"action": "add", "at": "300d", "message": marker}),
        ("write", {"path": "memory/shared/zebra.md", "content": marker}),
        user=user,
    )
    (gateway.workspace / "memory/shared/zebra.md").unlink()
    await gateway.ask("/new", user=user)
    results = await gateway.use_tools(
        ("memory_search", {"query": "zebra called"}),
        ("sessions_history", {"sessionKey": key_of(user)}),
        ("cron", {"action": "list"}),
        user=reader,
    )
    assert [marker in result for result in results] == [True] * 3
    assert (await gateway.run("replay", key_of(reader), "--current-workspace")).code == 0
    await gateway.ask("/new", user=reader)
    assert marker in (await gateway.run("sql", "FROM messages")).out
    await forget(gateway, key_of(user))
    assert holding(gateway.home.root, marker) == set()


KILLED_BACKUP = """
import os, sys
from pathlib import Path
from clawbus_common.history.backup.temp_files import temp_file_for
from clawbus_common.config.live import LiveConfig
from clawbus_common.home.paths import Home

with temp_file_for(LiveConfig(Home.from_environment()), Path(sys.argv[1])) as (_, stream):
    stream.write(b"part of a backup")
    stream.flush()
    os.kill(os.getpid(), 9)
"""


async def test_a_killed_backups_file_goes_wherever_it_is_and_a_running_ones_stays(gateway, user, tmp_path):
    await gateway.ask("hello", user=user)
    (inside := gateway.home.root / "mine" / "copies").mkdir(parents=True)
    for folder in (inside, tmp_path):
        await (await gateway.spawn(sys.executable, "-c", KILLED_BACKUP, folder / "b.tar.gz")).wait()
        assert len(list(folder.iterdir())) == 1
    with temp_file_for(LiveConfig(gateway.home), tmp_path / "running.tar.gz") as (running, stream):
        stream.write(b"part of a backup")
        stream.flush()
        await forget(gateway, key_of(user))
        assert [*inside.iterdir(), *tmp_path.iterdir()] == [running]
