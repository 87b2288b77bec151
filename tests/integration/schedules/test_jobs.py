import asyncio
import json
from datetime import datetime, timedelta

from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER
from clawbus_router.schedules.job_store import JobStore, LatestRun
from tests.fakes.provider import Failure, call
from tests.integration.memory.disk import holding, new_marker
from tests.support.harness import until
from tests.support.telegram_channel import Channel
from tests.unit.schedules.times import utc


async def use_cron(channel, chat, *, sender=None, topic=None, **arguments):
    """Has the agent call the tool for someone on Telegram, and returns the result."""
    count = len(channel.bot.sent_to(chat))
    channel.provider.play(call("cron", **arguments), "done")
    channel.bot.say(chat, "please", sender=sender, topic=topic)
    await channel.bot.texts(chat, count + 1)
    return channel.provider.requests[-1].results[0]


async def _is_empty(store):
    return not await store.jobs()


def in_groups(channel, **config):
    channel.configure(groups={"*": {"requireMention": False}}, config=config)


async def test_eight_in_shanghai_is_midnight_utc_and_the_confirmation_names_the_zone(channel, clock):
    confirmation = await use_cron(channel, 42, action="add", cron="0 8 * * *", message="早上好")
    assert "08:00:00 Asia/Shanghai" in confirmation
    (job,) = await clock.listed()
    assert job.next_run_at.astimezone(clock.now.tzinfo).hour == 0
    await clock.go_to(utc("2060-01-05T12:00"))
    await clock.go_to(utc("2060-01-05T23:59:59"))
    assert len(await clock.runs(job.id)) == 1
    channel.provider.reset()
    await clock.go_to(utc("2060-01-06T00:00"))
    assert channel.bot.sent_to(42)[-1].text == "早上好"
    assert channel.provider.requests == []


async def test_daily_jobs_fire_once_on_both_clock_change_days(clock):
    for day in ("2060-03-14", "2060-11-07"):
        start = clock.now = utc(f"{day}T04:00")
        zone = "America/New_York"
        jobs = [await clock.add(f"{day} {hour}", cron=f"30 {hour} * * *", zone=zone) for hour in (1, 2)]
        for minutes in range(0, 6 * 60, 10):
            await clock.go_to(start + timedelta(minutes=minutes))
        fired = [[f"{run.at:%H:%M}" for run in await clock.runs(job.id)] for job in jobs]
        assert fired == ([["06:30"], ["07:00"]] if "-03-" in day else [["05:30"], ["07:30"]])


async def test_after_downtime_a_reminder_fires_once_marked_late_and_an_interval_runs_once(channel, clock):
    channel.bot.meet(42)
    clock.now = utc("2060-01-05T00:49")
    await clock.add("the meeting", at="2060-01-05T09:00")
    often = await clock.add("stretch", every="5m")
    clock.restart()
    await clock.go_to(utc("2060-01-05T03:00"))
    await clock.advance(minutes=1)
    assert sorted(sent.text for sent in channel.bot.sent_to(42)) == [
        "stretch\n\n(Late: this was due at 2060-01-05 08:54 Asia/Shanghai.)",
        "the meeting\n\n(Late: this was due at 2060-01-05 09:00 Asia/Shanghai.)",
    ]
    (left,) = await clock.listed()
    assert (left.id, left.next_run_at) == (often.id, utc("2060-01-05T03:04"))
    assert (left.last_run.status, left.last_run.late) == ("ok", True)


async def test_routers_that_race_or_wake_from_a_freeze_fire_each_time_once(channel, clock):
    channel.bot.meet(42)
    job = await clock.add("tick", every="1m")
    others = [clock.another_scheduler(JobStore(clock.log)) for _ in range(3)]
    frozen = await LatestRun.of(clock.log, job.id)
    for _ in range(3):
        clock.now += timedelta(minutes=1)
        await asyncio.gather(*(scheduler.tick() for scheduler in others))
        await clock.ended(job.id)
    assert not await frozen.start(clock.log, OWNER, job.next_run_at, clock.now, None)
    assert [sent.text for sent in channel.bot.sent_to(42)] == ["tick"] * 3
    assert len({record.origin.cause for record in await channel.records("out", 42)}) == 3


async def test_a_failing_run_shows_in_the_list_and_the_owner_is_told_once(channel, clock):
    channel.bot.meet(42)
    channel.provider.script = lambda _: Failure(400)
    job = await clock.add("report", name="daily", every="1h", session="isolated")
    for _ in range(3):
        await clock.advance(hours=1)
    (listed,) = await clock.listed()
    assert listed.last_run.status == "failed"
    assert "scripted failure" in listed.last_run.reason
    channel.provider.play("all well")
    await clock.advance(hours=1)
    notice, result = (sent.text for sent in channel.bot.sent_to(42))
    assert notice.startswith(f"The job 'daily' ({job.id}) failed.")
    assert result == "all well"


async def test_a_message_that_cannot_be_delivered_shows_in_the_list_and_the_owner_is_told_once(
    channel, clock
):
    channel.bot.meet(42)
    channel.bot.fail("sendMessage", 403, "Forbidden: bot was blocked by the user", chat=43, times=None)
    await clock.add("hello", every="1h", to=channel.address(43))
    await clock.advance(hours=1)
    await clock.advance(hours=1)
    (listed,) = await clock.listed()
    assert listed.last_run.status == "undelivered"
    assert "blocked" in listed.last_run.reason
    notice, _ = await channel.exchange(42, "anything else?")
    assert "could not reach its chat" in notice


async def test_what_a_job_sent_is_in_the_next_turn_and_an_isolated_job_has_no_history(channel, clock):
    await channel.exchange(42, "a private remark")
    await clock.add("list the news", every="1h", session="isolated")
    await clock.add("water the plants", every="2h")
    channel.provider.play("1. comets 2. volcanoes", "NO_REPLY")
    await clock.advance(hours=1)
    await clock.advance(hours=1)
    for request in channel.provider.requests[1:]:
        assert not any(message["role"] == "assistant" for message in request.messages)
    assert await channel.exchange(42, "more on the second one") == [
        "echo: a private remark",
        "1. comets 2. volcanoes",
        "water the plants",
        "echo: more on the second one",
    ]
    said = channel.provider.requests[-1].said
    assert [text for text in said if not text.startswith("[")][:3] == [
        "a private remark",
        "1. comets 2. volcanoes",
        "water the plants",
    ]


async def test_a_main_session_job_has_the_history_and_keeps_the_prompts_prefix(channel, clock):
    job = {
        "name": "follow up",
        "schedule": {"kind": "at", "at": "2060-01-05T01:00:00Z"},
        "sessionTarget": "main",
        "payload": {"kind": "agentTurn", "message": "ask how it went"},
    }
    assert "follow up" in await use_cron(channel, 43, action="add", job=job)
    before = channel.provider.requests[-1]
    channel.provider.play("How did it go?")
    await clock.advance(hours=1)
    after = channel.provider.requests[-1]
    assert after.messages[: len(before.messages)] == before.messages
    assert after.body["tools"] == before.body["tools"]
    assert channel.bot.sent_to(43)[-1].text == "How did it go?"


async def test_a_reminder_goes_to_the_topic_that_asked(channel, clock):
    in_groups(channel)
    job = {
        "schedule": {"kind": "at", "at": "2060-01-05T09:00"},
        "payload": {"kind": "systemEvent", "text": "开会"},
    }
    await use_cron(channel, channel.group, sender=43, topic=31, action="add", job=job)
    await clock.advance(hours=1)
    sent = channel.bot.sent_to(channel.group)[-1]
    assert (sent.text, sent.thread) == ("开会", 31)


async def test_a_guests_job_has_the_guests_rights_and_waits_while_they_have_no_access(channel, clock):
    (channel.clawbus.workspace / "private.txt").write_text("the owner's")
    await use_cron(channel, 43, action="add", at="2060-01-05T09:00", message="read it", session="isolated")
    channel.configure(allowFrom=[42])
    await clock.advance(hours=1)
    (job,) = await clock.listed()
    assert "no longer has" in job.paused
    assert await clock.runs(job.id) == []
    channel.configure()
    channel.provider.play(call("read", path="private.txt"), "nothing there")
    await clock.advance(seconds=5)
    request = channel.provider.requests[-1]
    assert request.results[0].startswith("Error")
    assert "exec" not in request.tools
    assert channel.bot.sent_to(43)[-1].text == "nothing there"


async def test_guests_reach_only_their_own_jobs_within_limits(channel, clock):
    in_groups(channel, cron={"guests": {"maxJobs": 1}})
    owners = await clock.add("the owner's errand", every="1h")
    assert await use_cron(channel, 43, action="list") == "There are no jobs."
    assert "There is no job" in await use_cron(channel, 43, action="remove", jobId=owners.id)
    assert "at most every 15m" in await use_cron(channel, 43, action="add", cron="0,5 9 * * *", message="a")
    assert "only to this chat" in await use_cron(channel, 43, action="add", at="1h", message="a", to="42")
    assert "Scheduled" in await use_cron(channel, 43, action="add", every="1h", message="a")
    assert "at most 1 jobs" in await use_cron(channel, 43, action="add", every="1h", message="b")
    assert "Only the owner" in await use_cron(channel, 43, action="run", name="a")
    assert "Removed" in await use_cron(channel, 43, action="remove", name="a")
    await use_cron(channel, channel.group, sender=42, action="add", every="1h", message="c")
    assert "Only the person" in await use_cron(channel, channel.group, sender=43, action="remove", name="c")
    assert [job.name for job in await clock.listed()] == ["the owner's errand", "c"]


async def test_a_scheduled_turn_can_add_only_a_single_reminder(gateway, clock):
    await clock.add("plan", at="1h", session="isolated")
    more = {"action": "add", "message": "again"}
    gateway.provider.play(
        call("cron", **more, at="2061-01-01", session="isolated"),
        call("cron", **more, every="1h"),
        call("cron", action="run", name="plan"),
        call("cron", **more, at="2061-01-01"),
    )
    await clock.advance(hours=1)
    results = gateway.provider.requests[-1].results
    assert [result.startswith("Error") for result in results] == [True, True, True, False]


async def test_repeating_an_add_adds_nothing(gateway, clock, user):
    add = ("cron", {"action": "add", "at": "20m", "message": "tea"})
    first, second = await gateway.use_tools(add, add, user=user)
    assert first == second
    assert len(await clock.listed()) == 1
    await gateway.use_tools(add, user=user)
    assert len(await clock.listed()) == 2


async def test_the_tools_schema_is_short(gateway, user):
    await gateway.ask("hi", user=user)
    (schema,) = (t for t in gateway.provider.requests[0].body["tools"] if t["function"]["name"] == "cron")
    assert len(json.dumps(schema)) < 750


async def test_the_command_line_adds_lists_runs_and_removes(channel, clock):
    clawbus = channel.clawbus
    channel.bot.meet(43)
    add = ("cron", "add", "--name", "喝水", "--message", "drink", "--to", "telegram:43")
    added = await clawbus.run(*add, "--cron", "0 8 1 1 *", "--tz", "Europe/Paris")
    assert "08:00:00 Europe/Paris" in added.out
    refused = await clawbus.run(*add, "--at", "2020-01-01T00:00")
    assert refused.code == 1 and "in the past" in refused.err
    (job,) = (await clawbus.run("cron", "list", "--json")).json()
    assert datetime.fromisoformat(job["nextRunAt"]).utcoffset() == timedelta(hours=1)
    assert (await clawbus.run("cron", "run", "喝水")).code == 0
    assert await channel.bot.texts(43, 1) == ["drink"]
    await clock.ended(job["id"])
    removed = (await clawbus.run("cron", "remove", job["id"], "--json")).json()
    assert (removed["nextRunAt"], removed["lastRun"]["status"]) == (job["nextRunAt"], "ok")
    assert await clock.listed() == ()


async def test_without_telegram_the_result_waits_in_the_list_and_the_terminal(gateway, clock):
    gateway.new_agent()
    gateway.provider.play("the disk is full")
    await clock.add("check the disk", at="1h", session="isolated")
    await clock.advance(hours=1)
    (job,) = await clock.listed()
    assert (job.next_run_at, job.last_run.result) == (None, "the disk is full")
    assert "the disk is full" in (await gateway.run("chat", "-m", "which disk?")).err
    assert "the disk is full" in gateway.provider.requests[-1].said
    await clock.advance(days=7)
    assert await clock.listed() == ()


async def test_a_reminder_is_sent_when_the_budget_is_spent(channel, clock):
    channel.configure(config={"budget": {"dailyUsd": 0, "dailyTokens": 0}})
    channel.bot.meet(42)
    await clock.add("pay the rent", at="1h")
    await clock.add("write a poem", at="2h", session="isolated")
    await clock.advance(hours=1)
    await clock.advance(hours=1)
    texts = await channel.bot.texts(42, 2)
    assert texts[0] == "pay the rent"
    assert "budget" in (await clock.listed())[0].last_run.reason
    assert channel.provider.requests == []


async def test_forgetting_a_session_erases_its_jobs_and_what_they_sent(channel, clock):
    marker, clawbus = new_marker(), channel.clawbus
    channel.bot.meet(42)
    add = {"action": "add", "name": marker, "message": marker, "cron": "0 0 1 1 *"}
    await clawbus.use_tools(("cron", add), ("cron", add | {"session": "isolated"}), user="scheduling")
    await clock.advance(days=1)
    assert len(channel.bot.sent_to(42)) == 2
    assert holding(clawbus.home.root, marker)
    assert (await clawbus.run("forget", "agent:main:openresponses-user:scheduling", "--yes")).code == 0
    assert (await clawbus.run("cron", "list", "--json")).json() == []
    assert holding(clawbus.home.root, marker) == set()


async def test_a_run_cut_off_by_a_kill_is_finished_once_after_the_restart(clawbus, telegram):
    channel = Channel(clawbus, telegram)
    channel.bot.meet(42)
    clawbus.provider.script = lambda _: asyncio.Event().wait()
    await clawbus.start()
    add = ("cron", "add", "--at", "1s", "-m", "report", "--session", "isolated", "--json")
    job = (await clawbus.run(*add)).json()
    await until(lambda: clawbus.provider.requests)
    await clawbus.kill()
    clawbus.provider.play("the report")
    await clawbus.start()
    async with clawbus.log() as log:
        await until(lambda: _is_empty(JobStore(log)))
    assert [sent.text for sent in channel.bot.sent_to(42)] == ["the report"]
    runs = await clawbus.records(subjects.runs(job["id"]))
    assert [record.event.type for record in runs] == ["run.started", "run.ended"]
    assert len(await clawbus.events("turn.started")) == 1


async def test_a_chinese_home_hears_of_a_wrong_schedule_and_a_failed_run_in_chinese(channel, clock):
    channel.configure(config={"language": "zh"})
    channel.bot.meet(42)
    channel.provider.script = lambda _: Failure(400)
    refused = await channel.clawbus.run("cron", "add", "--every", "soon", "-m", "早报")
    job = await clock.add("早报", every="1h", session="isolated")
    await clock.advance(hours=1)

    assert "'soon' 不是有效的间隔" in refused.err
    (notice,) = await channel.bot.texts(42, 1)
    assert notice.startswith(f"定时任务 '早报'（{job.id}）运行失败。")
