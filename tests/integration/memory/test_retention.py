"""Idle sessions, scheduled backups and the disk, as the memory service looks after them."""

import json
from datetime import UTC, datetime

import pytest

from clawbus.restore.reading import check
from clawbus_common.contracts.memory import ForgetIdleRequest, all_sessions, forget_session
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.forgetting import ForgetRequested
from clawbus_common.runtime.alerts import open_alerts
from clawbus_memory.maintenance import tasks
from tests.integration.memory.disk import holding, new_marker
from tests.integration.memory.history import fork, say
from tests.support.harness import Clawbus, until


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    monkeypatch.setattr(tasks, "POLL_SECONDS", 0.02)


def configure(config, **sections):
    file = config.home.config_file
    file.write_text(json.dumps(json.loads(file.read_text()) | sections))


async def keys(log):
    return {session.key for session in await all_sessions(log)}


async def events(log, subject, kind):
    return [record.event async for record in log.read(subject) if record.event.type == kind]


async def test_idle_sessions_go_under_one_plan_and_those_in_use_stay(memory, log, tmp_path):
    marker, idle = new_marker(), {f"agent:main:idle{number}" for number in range(30)}
    for key in idle:
        await say(log, key, key, marker)
    await say(log, "agent:main:busy", "b1")
    parent = await say(log, "agent:main:parent", "p1")
    await fork(log, "agent:main:fork:old", "agent:main:parent", parent.seq)
    since = datetime.now(UTC)
    await say(log, "agent:main:busy", "b2")
    await fork(log, "agent:main:fork:new", "agent:main:parent", parent.seq)
    idle.add("agent:main:fork:old")
    async with memory():
        assert set((await forget_session(log, ForgetIdleRequest(since=since, dry_run=True))).sessions) == idle
        assert idle < await keys(log)
        assert set((await forget_session(log, ForgetIdleRequest(since=since))).sessions) == idle
        assert await keys(log) == {"agent:main:busy", "agent:main:parent", "agent:main:fork:new"}
        assert (await forget_session(log, ForgetIdleRequest(since=since))).sessions == ()
    assert len(await events(log, subjects.FORGETTING, "forget.planned")) == 1
    assert holding(tmp_path, marker) == set()


async def test_requests_that_a_crash_left_are_finished_together(memory, log):
    for key in ("agent:main:a", "agent:main:b"):
        await say(log, key, key)
        request = ForgetRequested(session=subjects.session(key))
        await log.append(subjects.FORGETTING, request, Origin(cause="forget"))
    async with memory():
        await until(lambda: events(log, subjects.FORGETTING, "forget.finished"))
        assert await keys(log) == set()


async def test_the_command_and_the_setting(memory, log, config, tmp_path):
    clawbus = Clawbus(tmp_path / "cli", type("Provider", (), {"url": "http://127.0.0.1"}))
    clawbus.env["CLAWBUS_HOME"] = str(config.home.root)
    await say(log, "agent:main:a", "a")
    async with memory():
        assert "Nothing was erased" in (await clawbus.run("forget", "--older-than", "90d")).out
        assert "with its unit" in (await clawbus.run("forget", "--older-than", "90", "--yes")).err
        assert "either" in (await clawbus.run("forget", "--yes")).err

        async def erased():
            return (await clawbus.run("forget", "--older-than", "1s", "--yes", "--json")).json()["sessions"]

        assert await until(erased) == ["agent:main:a"]
        await say(log, "agent:main:b", "b")
        configure(config, log={"retention": "1s"})

        async def finished_twice():
            return len(await events(log, subjects.FORGETTING, "forget.finished")) == 2

        await until(finished_twice)
        assert await keys(log) == set()
    await clawbus.close()


async def test_scheduled_backups_are_pruned_and_a_failure_is_told_once(memory, log, config, caplog):
    folder = config.home.root / "backups"
    folder.write_text("a file is in the way")
    configure(config, backup={"every": "1s", "keep": 1})
    await say(log, "agent:main:a", "a")
    async with memory():
        await until(lambda: caplog.text.count("The scheduled backup failed") >= 2)
        folder.unlink()
        first = (await until(lambda: list(folder.glob("scheduled-*"))))[0]
        (folder / "mine.tar.gz").touch()
        await until(lambda: not first.exists())
    (notice,) = await events(log, "out.>", "reply.ready")
    assert str(folder) in notice.text
    assert (folder / "mine.tar.gz").exists()
    assert check(max(folder.glob("scheduled-*")), 10**9)[1].events == 2


async def test_a_low_disk_is_told_once_across_restarts_and_again_after_it_has_ended(
    memory, log, config, caplog
):
    configure(config, log={"lowDiskMb": 10**12})
    told = open_alerts(config.home).read
    async with memory():
        await until(told)
    async with memory():
        await until(lambda: caplog.text.count("Disk space is low") == 2)
        configure(config, log={"lowDiskMb": 0})
        await until(lambda: not told())
        assert len(await events(log, "out.>", "reply.ready")) == 1
        configure(config, log={"lowDiskMb": 10**12}, language="zh")
        await until(told)
    assert "磁盘空间不足" in (await events(log, "out.>", "reply.ready"))[1].text
