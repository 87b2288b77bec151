"""A change to shared memory keeps its author when the memory service or the runner is down or killed."""

import asyncio
import json
import sys

import pytest

from clawbus_common.contracts.memory import NOTE_CHANGES, ForgetSessionRequest, Nothing, forget_session
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin
from clawbus_common.home.files import Folders
from clawbus_runner.tools.tool import ToolContext
from clawbus_runner.turns.attribution import attributing_changes
from tests.integration.memory.disk import holding, new_marker
from tests.integration.memory.history import say
from tests.support.harness import until
from tests.support.paths import ROOT
from tests.unit.home.coarse_disk import coarse_disk

__all__ = ["coarse_disk"]

KEY = "agent:main:main"
ORIGIN = Origin(cause="m1", audience=OWNER)


@pytest.fixture
def folder(config):
    (folder := config.home.root / "workspace/memory/shared").mkdir(parents=True)
    return folder


def command(config, log, origin=ORIGIN):
    """A call of `exec`, as the runner announces it."""
    context = ToolContext(
        config=config,
        agent=config.current.agents.default,
        audience=OWNER,
        session_key=KEY,
        reply_to=Address(channel="http", chat="c"),
        folders=Folders(config.home.root / "workspace"),
        log=log,
        origin=origin,
        call_id="t1.s1.c0",
    )
    return attributing_changes("exec", None, context)


async def authors(log):
    await NOTE_CHANGES.call(log, Nothing())
    return [(r.event.path, r.event.agent_id, r.event.means) async for r in log.read(subjects.SHARED_MEMORY)]


async def test_a_call_that_changes_nothing_stores_nothing(config, log, memory, folder):
    async with memory():
        async with command(config, log):
            pass
        assert await log.head() == 0
        assert [file.name for file in config.home.run.iterdir()] == ["memory.lock"]


async def test_a_call_while_the_memory_service_is_away_gets_its_changes_and_no_later_one(
    config, log, memory, folder
):
    async with command(config, log):
        (folder / "a.md").write_text("by the agent")
    async with memory():
        assert await authors(log) == [("a.md", "main", "command")]
        await until(lambda: not (config.home.run / "shared-writes.json").exists())
    (folder / "b.md").write_text("by hand")
    async with memory():
        assert (await authors(log))[1:] == [("b.md", None, "hand")]


@pytest.mark.parametrize("is_there_at_first", [True, False])
async def test_a_call_outlasts_a_restart_of_the_memory_service(
    config, log, memory, folder, is_there_at_first
):
    call = command(config, log)
    if is_there_at_first:
        async with memory():
            await call.__aenter__()
    else:
        await call.__aenter__()
    async with memory():
        assert await authors(log) == []
        (folder / "a.md").write_text("by the agent")
        await call.__aexit__(None, None, None)
        (folder / "b.md").write_text("by hand")
        assert await authors(log) == [("a.md", "main", "command"), ("b.md", None, "hand")]


DYING_RUNNER = """
import asyncio, os, sys
from pathlib import Path
from clawbus_common.bus.connection import open_log
from clawbus_common.config.live import LiveConfig
from clawbus_common.home.paths import Home
from tests.integration.memory.test_attribution import command

async def main():
    config = LiveConfig(Home(Path(sys.argv[1])))
    async with open_log(config, "runner", patience=30) as log, command(config, log):
        Path(sys.argv[2]).write_text("by the agent")
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


async def test_a_killed_runners_call_gets_its_changes_and_no_later_one(config, log, memory, folder):
    async with memory():
        arguments = ("-c", DYING_RUNNER, config.home.root, folder / "a.md")
        assert await (await asyncio.create_subprocess_exec(sys.executable, *arguments, cwd=ROOT)).wait() == -9
        await until(lambda: not (config.home.run / "shared-writes.json").exists())
        (folder / "b.md").write_text("by hand")
        assert await authors(log) == [("a.md", "main", "command"), ("b.md", None, "hand")]


async def test_forgetting_takes_the_announcements_and_the_lines_of_a_call_that_was_stored(
    config, log, memory, folder, tmp_path
):
    line, cause = new_marker(), new_marker()
    await say(log, KEY, "m1")
    async with command(config, log):
        (folder / "a.md").write_text(line)
    async with memory():
        await authors(log)
    async with command(config, log, Origin(cause=cause, audience=OWNER)):
        assert holding(tmp_path / "log", cause) and holding(tmp_path / "log", line)
        async with memory():
            await forget_session(log, ForgetSessionRequest(key=KEY))
    assert holding(tmp_path, cause) == set()
    assert holding(tmp_path, line) == {"home/workspace/memory/shared/a.md"}


async def test_the_first_releases_announcements_count_and_do_not_outlive_forgetting(
    config, log, memory, folder, tmp_path
):
    line = new_marker()
    (old := config.home.run / "shared-writers").mkdir(parents=True)
    writer = {"agent_id": "main", "session": subjects.session(KEY), "means": "write", "path": "a.md"}
    (old / "0a1b.json").write_text(json.dumps(writer | {"origin": ORIGIN.model_dump()}))
    (old / "2c3d.json").write_text('{"agent_id": "ma')
    (old / "4e5f").write_text(json.dumps(writer))
    (folder / "a.md").write_text(line)
    await say(log, KEY, "m1")
    async with memory():
        await forget_session(log, ForgetSessionRequest(key=KEY))
        assert await authors(log) == [("a.md", "main", "write")]
    assert holding(config.home.run, subjects.session(KEY)) == set() and not old.exists()
    assert holding(tmp_path, line) == {"home/workspace/memory/shared/a.md"}


async def test_a_second_write_that_leaves_the_same_stamp_is_recorded(log, memory, folder, coarse_disk):
    async with memory():
        for text in ("one", "two", "six"):
            (folder / "a.md").write_text(text)
            await NOTE_CHANGES.call(log, Nothing())
        diffs = [record.event.text.splitlines()[-1] async for record in log.read(subjects.SHARED_MEMORY)]
    assert [diff for diff in diffs if diff.startswith("+")] == ["+one", "+two", "+six"]
