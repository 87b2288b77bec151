"""Tasks, from the MCP call to the file and the receipt."""

import asyncio
import fcntl
import os
import re

import pytest

from clawbus_bridge.tasks.delivery import carry_out
from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_common.runtime.service import connect
from tests.fakes.provider import Failure, Reply, call
from tests.integration.memory.disk import holding
from tests.support.harness import until
from tests.support.tasks import REPORT, REQUEST, files_in, final_status, over_http, terminals, use
from tests.system.teams.scripts import following, init_team, spawn_agents


@pytest.fixture
def desktop(gateway, tmp_path):
    (folder := tmp_path / "Desktop").mkdir()
    gateway.configure(terminals=terminals(folder))
    return folder


@pytest.fixture
def run(gateway, user):
    async def run(text, **arguments):
        async with over_http(gateway, subjects.token(user)) as client:
            return await use(client, "run_task", user_input=text, **arguments)

    return run


async def test_the_answer_becomes_a_file_and_nothing_is_overwritten(gateway, desktop, run):
    (desktop / "人工智能调研报告.md").write_text("mine")
    gateway.provider.play(REPORT)
    receipt = await run(REQUEST, output_dir=str(desktop), language="中文")
    assert files_in(desktop) == {"人工智能调研报告.md": "mine", "人工智能调研报告 (2).md": REPORT}
    assert receipt.startswith("任务已完成。已把 人工智能调研报告 (2).md 保存到桌面。")
    assert "人工智能正在快速发展。" in receipt
    assert gateway.provider.requests[0].text == REQUEST
    assert "Use this language: 中文" in gateway.provider.requests[0].system


async def test_files_keep_the_order_of_their_calls_whichever_is_written_first(gateway, desktop, run):
    workspace = gateway.new_agent(config={"terminals": terminals(desktop)})
    (slow := workspace / "slow").mkdir(parents=True)
    writes = [("write", {"path": path, "content": "text"}) for path in ("slow/report.md", "appendix.md")]
    gateway.provider.play(Reply(calls=writes), "Ready.")
    since = len(await gateway.events("tool.finished"))

    async def one_has_finished():
        return len(await gateway.events("tool.finished")) > since

    # Writing takes this lock, so the second call ends first.
    fcntl.flock(lock := os.open(slow, os.O_RDONLY), fcntl.LOCK_EX)
    task = asyncio.create_task(run("Write two files"))
    await until(one_has_finished)
    os.close(lock)
    assert await task == "Done. Saved report.md, appendix.md to the desktop. Ready."


async def test_a_folder_outside_the_list_is_refused_before_any_model_call(gateway, desktop, run, tmp_path):
    (outside := tmp_path / "Desktop-2").mkdir()
    (desktop / "link").symlink_to(outside)
    for wanted in (outside, desktop / ".." / outside.name, desktop / "link", "桌面/link/new", "../x", "a\0"):
        assert "不允许" in await run(REQUEST, output_dir=str(wanted), fails=True)
    assert "255 字节" in await run(REQUEST, output_dir=f"桌面/{'长' * 90}", fails=True)
    assert "user_input" in await run("  ", fails=True)
    assert (gateway.provider.requests, list(outside.iterdir())) == ([], [])


async def test_files_from_tools_and_commands_arrive_but_no_notes_or_links(gateway, desktop, run):
    workspace = gateway.new_agent(config={"terminals": terminals(desktop)})
    workspace.mkdir()
    (workspace / "diary.txt").write_text("private")
    written = {"report.md": "text", "MEMORY.md": "note", "memory/today.md": "note", "swapped.md": "x"}
    gateway.provider.play(
        Reply(calls=[("write", {"path": path, "content": text}) for path, text in written.items()]),
        call("exec", command="mkdir data; echo 1 >data/t.csv; echo n >>USER.md; ln -sf diary.txt swapped.md"),
        "Prices fell. I also saved slides.pptx for you.",
    )
    assert await run("Write a report") == "Done. Saved report.md, t.csv to the desktop. Prices fell."
    assert files_in(desktop) == {"report.md": "text", "data/t.csv": "1\n"}


async def test_what_another_chat_writes_during_a_command_is_not_the_tasks(gateway, desktop, run):
    workspace = gateway.new_agent(config={"terminals": terminals(desktop)})
    gateway.provider.play(
        call("exec", command="echo 1 >ours.txt; until [ -e theirs.txt ]; do sleep 0.05; done"),
        call("write", path="theirs.txt", content="other"),
    )
    task = asyncio.create_task(run("Make a file"))
    await until((workspace / "ours.txt").exists)
    await gateway.ask("Write something else")
    await task
    assert files_in(desktop) == {"ours.txt": "1\n"}


async def test_a_bound_pipeline_takes_the_task(gateway, desktop, run):
    gateway.configure(
        terminals=terminals(desktop),
        agents={"list": [{"id": "main"}, {"id": "writer"}, {"id": "editor"}]},
        pipelines={"report": {"steps": [{"agentId": "writer"}, {"agentId": "editor"}]}},
        bindings=[{"agentId": "main", "pipeline": "report", "match": {"channel": "task"}}],
    )
    gateway.provider.script = following({"writer": ["draft"], "editor": [REPORT]})
    await run(REQUEST)
    assert files_in(desktop) == {"人工智能调研报告.md": REPORT}


async def test_forgetting_a_running_task_ends_it(gateway, desktop, run):
    gateway.provider.script = lambda _: asyncio.Event().wait()
    gateway.configure(terminals=terminals(desktop, waitSeconds=0))
    task_id = re.search(r"task-\w+", await run("okapi5520"))[0]
    await until(lambda: gateway.provider.requests)
    assert (await gateway.run("forget", f"agent:main:task:owner:{task_id}", "--yes")).code == 0
    async with over_http(gateway) as client:
        assert "no task" in await use(client, "task_status", task_id=task_id, fails=True)
    assert (holding(gateway.home.root, "okapi5520"), files_in(desktop)) == (set(), {})


async def test_a_team_delivers_what_its_members_wrote(gateway, desktop, run):
    await init_team(gateway, "seven")
    findings = call("write", path="projects/team/research/AI.md", content=REPORT)
    progress = call("write", path="projects/team/progress.md", content="note")
    gateway.provider.script = following(
        {
            "main": [spawn_agents("research", task="AI"), "在做了。", "调研完成。"],
            "research": [findings, progress, "好了"],
        }
    )
    assert await run(REQUEST) == "任务已完成。已把 AI.md 保存到桌面。调研完成。"
    assert files_in(desktop) == {"AI.md": REPORT}


async def test_the_receipt_claims_no_file_that_was_not_written(gateway, desktop, run):
    def take_the_folder_away(_):
        desktop.rmdir()
        desktop.write_text("now a file")
        return "报告已保存到桌面。"

    gateway.provider.play(Failure(400))
    assert (await run(REQUEST, fails=True)).startswith("任务失败了")
    assert files_in(desktop) == {}
    gateway.provider.script = take_the_folder_away
    assert await run(REQUEST, fails=True) == f"任务做完了，但有 1 个文件没能保存：{desktop} 不是文件夹。"


async def test_with_no_folder_set_up_the_answer_is_still_given(gateway, run):
    gateway.configure(terminals={"tasks": {"waitSeconds": 120}})
    assert await run("Hello") == "Done. No file was saved, since no output folder is set up. echo: Hello"
    assert "terminals.outputDirs" in await run("Hello", output_dir="Desktop", fails=True)


async def test_a_slow_task_gives_its_id_and_holds_up_no_other(gateway, desktop):
    gateway.configure(terminals=terminals(desktop, waitSeconds=0))
    go = asyncio.Event()

    async def script(request):
        if request.text == "slow":
            await go.wait()
        return " after ".join(reversed(request.said))

    gateway.provider.script = script
    async with over_http(gateway, "one") as one, over_http(gateway, "two") as two:
        slow = re.search(r"task-\w+", await use(one, "run_task", user_input="slow"))[0]
        assert slow in await use(one, "task_status")
        assert await use(two, "task_status") == "There is no task yet."
        await use(one, "run_task", user_input="quick")
        assert await final_status(one) == "Done. Saved quick.md to the desktop. quick"
        go.set()
        assert await final_status(two, task_id=slow) == "Done. Saved slow.md to the desktop. slow"
        await use(one, "run_task", user_input="shorter")
        assert (await final_status(one)).endswith("shorter after quick")
        await use(one, "task_status", task_id="*", fails=True)


async def test_the_owner_gets_each_file_on_telegram_once(gateway, desktop, run, channel):
    channel.configure(config={"terminals": terminals(desktop)})
    channel.bot.meet(42)
    gateway.provider.play(
        Reply(calls=[("write", {"path": name, "content": name}) for name in ("a.txt", "b.txt")]),
        call("message", media="a.txt"),
        "Both are ready.",
    )
    receipt = await run("Write two files")
    await channel.outcomes(42, 2)
    sent = channel.bot.sent_to(42)
    assert [each.file for each in sent] == [("document", name, name.encode()) for name in ("a.txt", "b.txt")]
    assert (sent[1].text, set(files_in(desktop))) == (receipt, {"a.txt", "b.txt"})


async def test_a_task_waits_for_the_owners_approval_on_telegram(gateway, desktop, run, channel, tmp_path):
    channel.configure(config={"terminals": terminals(desktop)})
    channel.bot.meet(42)
    (outside := tmp_path / "outside").mkdir()
    (outside / "figures").write_text("7")
    needs = {"folders": [str(outside)]}
    gateway.provider.play(call("exec", command=f"mv {outside}/figures f.csv", needs=needs), "Moved.")
    task = asyncio.create_task(run("Fetch the figures"))
    code = re.search(r"/approve (\w+)", (await channel.bot.texts(42, 1))[0])[1]
    assert (task.done(), files_in(desktop)) == (False, {})
    channel.bot.say(42, f"/approve {code}")
    assert await task == "Done. Saved f.csv to the desktop. Moved."
    assert files_in(desktop) == {"f.csv": "7"}
    await channel.outcomes(42, 3)


async def test_forget_erases_the_request_and_the_receipt(gateway, desktop, channel):
    channel.configure(config={"terminals": terminals(desktop)})
    channel.bot.meet(42)
    async with over_http(gateway, "forgetful") as client:
        assert "zebra7731" in await use(
            client, "run_task", user_input="zebra7731", output_dir="Desktop/zebra7731"
        )
        await channel.outcomes(42, 1)
        key = (await gateway.events("message.accepted"))[-1].session_key
        assert holding(gateway.home.root, "zebra7731")
        assert (await gateway.run("forget", key, "--yes")).code == 0
        assert not holding(gateway.home.root, "zebra7731")
        assert await use(client, "task_status") == "There is no task yet."


async def test_the_report_arrives_once_although_everything_is_killed(clawbus, tmp_path, telegram):
    desktop, bot = tmp_path / "桌面", telegram.add_bot()
    bot.meet(42)
    channels = {"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [42]}}
    clawbus.configure(terminals=terminals(desktop, waitSeconds=0), channels=channels)
    clawbus.provider.script = lambda _: asyncio.Event().wait()
    await clawbus.start()
    async with over_http(clawbus) as client:
        assert "还在进行中" in await use(client, "run_task", user_input=REQUEST, output_dir="桌面")
    await until(lambda: clawbus.provider.requests)
    await clawbus.kill()

    clawbus.provider.script = lambda _: REPORT
    await clawbus.start()
    await until(lambda: bot.sent_to(42))
    async with over_http(clawbus) as client:
        assert "已把 人工智能调研报告.md 保存到桌面" in await final_status(client)

    # As after a crash between the last step and its record: the whole delivery runs again.
    started, _ = await clawbus.records(subjects.ALL_TASKS)
    async with connect("test", LiveConfig(clawbus.home)) as service:
        await carry_out(service, started, started.event)
    assert len(await clawbus.records("out.telegram.>")) == 1
    assert files_in(desktop) == {"人工智能调研报告.md": REPORT}
    assert bot.sent_to(42)[0].file == ("document", "人工智能调研报告.md", REPORT.encode())
    assert len(clawbus.provider.requests) == 2


async def test_a_kill_between_two_files_doubles_neither(clawbus, tmp_path):
    (later := tmp_path / "Desktop/later").mkdir(parents=True)
    written = {"a.md": "one", "later/b.md": "two"}
    clawbus.configure(terminals=terminals(later.parent, waitSeconds=0))
    clawbus.provider.play(
        Reply(calls=[("write", {"path": path, "content": text}) for path, text in written.items()]), "Ready."
    )
    await clawbus.start()
    # Saving takes this lock, so the delivery stops at the second file.
    fcntl.flock(lock := os.open(later, os.O_RDONLY), fcntl.LOCK_EX)
    async with over_http(clawbus) as client:
        await use(client, "run_task", user_input="Write two files")
    await until((later.parent / "a.md").exists)
    await clawbus.kill()
    os.close(lock)

    await clawbus.start()
    async with over_http(clawbus) as client:
        assert await final_status(client) == "Done. Saved a.md, b.md to the desktop. Ready."
    assert (files_in(later.parent), len(clawbus.provider.requests)) == (written, 2)
