"""A clock that is wrong for a while costs no job and no reminder."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from clawbus_common.bus.consumer import Consumer
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.schedules import AddJobRequest
from clawbus_common.events import subjects
from clawbus_common.runtime.clocks import JumpWatch
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import Tracer
from clawbus_router.schedules.handlers import JobHandlers
from clawbus_router.schedules.job_store import JobStore
from clawbus_router.schedules.runs import RunExecutor
from clawbus_router.schedules.scheduler import SETTLE_SECONDS, Scheduler
from tests.integration.schedules.clockwork import ORIGIN, TERMINAL
from tests.support.harness import until

YEAR = timedelta(days=365)


@pytest.mark.parametrize("restarts", [False, True])
async def test_every_kind_of_job_goes_on_after_the_clock_was_a_year_ahead(channel, clock, restarts):
    channel.bot.meet(42)
    start = clock.now
    await clock.add("interval", every="1h")
    await clock.add("daily", cron="30 9 * * *")
    await clock.add("once", at="2060-01-05T10:15")
    await clock.advance(days=365)
    assert len(channel.bot.sent_to(42)) == 3
    await clock.add("delay", at="165m")
    await clock.add("added meanwhile", cron="10 11 * * *")
    if restarts:
        clock.restart()
    await clock.go_to(start + timedelta(seconds=6))
    assert [f"{job.next_run_at:%F %R}" for job in await clock.listed()] == [
        f"2060-01-05 {time}" for time in ("09:00", "09:30", "10:15", "10:45", "11:10")
    ]
    for minutes in (60, 90, 120, 135, 165, 180, 190):
        await clock.go_to(start + timedelta(minutes=minutes, seconds=10))
    texts = [sent.text for sent in channel.bot.sent_to(42)][3:]
    assert texts == ["interval", "daily", "interval", "once", "delay", "interval", "added meanwhile"]
    assert [job.name for job in await clock.listed()] == ["interval", "daily", "added meanwhile"]


async def test_a_clock_that_goes_back_an_hour_repeats_no_daily_job_and_holds_up_no_interval(clock):
    daily, often = await clock.add("daily", cron="0 9 * * *"), await clock.add("often", every="20m")
    await clock.advance(hours=1)
    await clock.advance(hours=-1, seconds=1)
    for _ in range(4):
        await clock.advance(minutes=20)
    assert [len(await clock.runs(job.id)) for job in (daily, often)] == [1, 5]


async def test_a_clock_that_was_a_year_behind_sends_nothing_early(clock):
    jobs = [
        await clock.add("a", at="2h"),
        await clock.add("b", every="2h"),
        await clock.add("c", cron="@daily"),
    ]
    await clock.advance(days=-365)
    await clock.advance(minutes=1)
    await clock.advance(days=365)
    assert [await clock.runs(job.id) for job in jobs] == [[], [], []]
    assert [job.next_run_at for job in await clock.listed()] == [job.next_run_at for job in jobs]


async def test_a_heartbeat_goes_on_after_the_clock_was_a_year_ahead(gateway, clock):
    workspace = gateway.new_agent(heartbeat={"target": "none"})
    workspace.mkdir()
    (workspace / "HEARTBEAT.md").write_text("- mail")
    for span in (timedelta(), YEAR, -YEAR, *[timedelta(minutes=15)] * 4):
        await clock.go_to(clock.now + span)
    (listed,) = await clock.listed()
    assert [f"{run.at:%Y %R}" for run in await clock.runs(listed.id)] == [
        "2061 00:00",
        "2060 00:30",
        "2060 01:00",
    ]


async def test_on_the_real_clock_a_short_jump_fires_nothing_and_jobs_go_on(clawbus):
    offset, readings = timedelta(), []

    def now():
        readings.append(datetime.now(UTC) + offset)
        return readings[-1]

    async def texts():
        return [reply.text for reply in await clawbus.events("reply.ready")]

    async def has_ticked(times):
        return len(await texts()) >= times

    await clawbus.start_broker()
    async with clawbus.log() as log, asyncio.TaskGroup() as tasks:
        service, store = Service("router", LiveConfig(clawbus.home), log, Tracer("router", {})), JobStore(log)
        scheduler = Scheduler(service, store, now, JumpWatch(SETTLE_SECONDS * 10))
        runs = Consumer(log, "runs", subjects.ALL_RUNS, RunExecutor(service, store).handle_run, at_once=10)
        running = [tasks.create_task(scheduler.run()), tasks.create_task(runs.run())]
        handlers = JobHandlers(service, store, scheduler.timetable, now)
        await handlers.add(AddJobRequest(creator=TERMINAL, origin=ORIGIN, text="far off", at="300d"))
        await handlers.add(AddJobRequest(creator=TERMINAL, origin=ORIGIN, text="tick", every="1s"))
        await until(texts)
        offset, before = YEAR, len(readings)
        await until(lambda: len(readings) > before + 3)
        offset, before = timedelta(), len(await texts())
        await until(lambda: has_ticked(before + 2))
        assert set(await texts()) == {"tick"}
        for task in running:
            task.cancel()
