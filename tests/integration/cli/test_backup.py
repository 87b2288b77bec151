"""A home in use is backed up, and goes on somewhere else."""

import asyncio
import json

from clawbus_common.events import subjects
from tests.fakes.provider import Reply, echo
from tests.integration.memory.disk import holding, new_marker
from tests.support.harness import Clawbus, until
from tests.support.telegram_channel import Channel


async def test_a_running_home_goes_on_at_another_path_and_repeats_nothing(clawbus, telegram, tmp_path):
    outside = tmp_path / "别处 workspace"
    channel = Channel(clawbus, telegram)
    agents = [{"id": "main", "workspace": str(clawbus.workspace)}, {"id": "far", "workspace": str(outside)}]
    channel.configure(config={"agents": {"list": agents}})
    await clawbus.start()
    (outside / "MEMORY.md").write_text("far away")
    provider, go_on, marker = clawbus.provider, asyncio.Event(), new_marker()

    async def script(request):
        if "append a line" not in request:
            return echo(request)
        if not request.results:
            return Reply(calls=[("exec", {"command": "echo once >> lines.txt"})])
        await go_on.wait()
        return "appended"

    provider.script = script
    await clawbus.ask(marker, headers={"x-openclaw-session-key": "agent:main:erased"})
    assert (await clawbus.run("forget", "agent:main:erased", "--yes")).code == 0
    # While this turn is open, the runners' consumer cannot get past it, so all that follows comes back.
    channel.bot.say(42, "append a line")
    await until(lambda: any(request.results for request in provider.requests))
    await clawbus.ask("长" * 30_000, user="long")
    await channel.exchange(43, "hello")
    job = ("cron", "add", "--at", "1s", "-m", "report", "--session", "isolated", "--to", "telegram:43")
    assert (await clawbus.run(*job)).code == 0
    await until(lambda: clawbus.events("run.ended"))
    before, sent = await clawbus.records(), len(channel.bot.sent_to(43))

    file = tmp_path / "备份 1.tar.gz"
    assert (await clawbus.run("backup", str(file), "--json")).json()["warnings"] == []
    assert file.stat().st_mode & 0o777 == 0o600
    await clawbus.kill()
    (outside / "MEMORY.md").write_text("changed since")

    new = Clawbus(tmp_path / "新 place", provider)
    new.home.config_file.unlink()
    try:
        restored = (await new.run("restore", str(file), "--json")).json()
        assert restored["moved"] == {str(outside): str(new.home.root / "workspace-far")}
        assert (new.home.root / "workspace-far" / "MEMORY.md").read_text() == "far away"
        listed = json.loads(new.home.config_file.read_text())["agents"]["list"]
        assert [agent["workspace"] for agent in listed] == ["workspace", "workspace-far"]
        assert holding(new.home.root, marker) == set()

        asked = len(provider.requests)
        go_on.set()
        new.http.base_url = clawbus.url
        await new.start()
        await channel.bot.until(lambda: any(each.text == "appended" for each in channel.bot.sent_to(42)))
        await channel.exchange(43, "again")
        # A job that is over is erased, at a moment of its own.
        kept = [
            each
            for each in before
            if each.subject != subjects.JOBS and not each.origin.cause.startswith("job:")
        ]
        assert [each for each in await new.records() if each in kept] == kept
        assert len(channel.bot.sent_to(43)) == sent + 1
        assert len(provider.requests) == asked + 2
        assert "hello" in provider.requests[-1]
        assert (new.workspace / "lines.txt").read_text() == "once\n"
        started = [each for each in await new.records() if each.event.type == "run.started"]
        assert all(each in before for each in started)
        assert "Traceback" not in new.output
        await new.end_with_replay()
    finally:
        print(new.output)
        await new.close()
