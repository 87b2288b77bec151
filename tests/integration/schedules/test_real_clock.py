"""Each kind of schedule in a whole gateway, with nothing but the real clock to set it off."""

from datetime import UTC, datetime, timedelta

import pytest

from clawbus_common.runtime.alerts import open_alerts
from tests.fakes.provider import Reply
from tests.support.harness import until


@pytest.fixture
def checklist(channel):
    """The HEARTBEAT.md of a new agent, which beats each second."""
    agent = f"real{channel.account}"
    workspace = channel.clawbus.home.root / f"workspace-{agent}"
    workspace.mkdir()
    now = datetime.now(UTC)
    hours = {"start": f"{now:%H:%M}", "end": f"{now + timedelta(hours=1):%H:%M}", "timezone": "UTC"}
    beating = {"id": agent, "default": True, "heartbeat": {"every": "1s", "activeHours": hours}}
    channel.configure(config={"agents": {"list": [{"id": "main"}, beating]}})
    channel.bot.meet(42)
    yield workspace / "HEARTBEAT.md"
    (workspace / "HEARTBEAT.md").unlink()


async def test_a_heartbeat_beats_again_and_again_and_says_only_what_is_news(channel, checklist):
    answers = iter(["HEARTBEAT_OK", "**NO_REPLY**。", "All is well. HEARTBEAT_OK", "The backup failed."])
    channel.provider.script = lambda _: next(answers, "HEARTBEAT_OK")
    checklist.write_text("- look at the backups")
    assert await channel.bot.texts(42, 1) == ["The backup failed."]
    assert "look at the backups" in channel.provider.requests[0].system


async def test_a_checklist_that_is_not_utf8_gets_one_notice_and_no_beat_until_it_is_fixed(channel, checklist):
    checklist.write_bytes("- 查看邮件".encode("gbk"))
    (notice,) = await channel.bot.texts(42, 1)
    assert "HEARTBEAT.md is not UTF-8" in notice
    await channel.clawbus.run("cron", "add", "--at", "2s", "-m", "two beats later")
    assert await channel.bot.texts(42, 2) == [notice, "two beats later"]
    assert not any(checklist.parent.name in request for request in channel.provider.requests)
    channel.provider.script = lambda _: "HEARTBEAT_OK"
    checklist.write_text("- 查看邮件")
    await until(lambda: any("查看邮件" in request.system for request in channel.provider.requests))
    await until(lambda: not open_alerts(channel.clawbus.home).read())


@pytest.mark.parametrize(
    "options", [("--every", "1s"), ("--cron", "* * * * * *"), ("--every", "1s", "--session", "main")]
)
async def test_a_repeating_job_repeats(channel, options):
    channel.bot.meet(42)
    channel.provider.script = lambda _: "tick"
    job = (await channel.clawbus.run("cron", "add", *options, "-m", "tick", "--json")).json()
    assert (await channel.bot.texts(42, 2))[:2] == ["tick", "tick"]
    assert (await channel.clawbus.run("cron", "remove", job["id"])).code == 0


async def test_what_a_one_off_job_sent_can_be_asked_about_once_the_job_is_gone(channel):
    clawbus = channel.clawbus
    channel.bot.meet(42)
    channel.provider.play(Reply("1. comets\n" * 40, calls=[("read", {"path": "USER.md"})]), "2. volcanoes")
    await clawbus.run("cron", "add", "--at", "1s", "--session", "isolated", "-m", "list the news")
    (sent,) = await channel.bot.texts(42, 1)
    assert "comets" in sent and "volcanoes" in sent

    async def is_erased():
        return all(added.job.text != "list the news" for added in await clawbus.events("job.added"))

    await until(is_erased)
    await channel.exchange(42, "more on the second one")
    assert "2. volcanoes" in channel.provider.requests[-1]
