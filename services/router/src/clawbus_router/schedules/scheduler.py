"""Starts a run when its time comes.

Every router does this, and the conditional append of `run.started` picks one. So a standby takes over
without a pause, and one that wakes from a freeze can start nothing twice.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.events.base import OWNER, Origin
from clawbus_common.events.schedules import Job
from clawbus_common.home.files import FileRefused
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.runtime.clocks import Clock, JumpWatch
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_router.schedules import calendar, heartbeat
from clawbus_router.schedules.chats import why_paused
from clawbus_router.schedules.job_store import JobStore, LatestRun
from clawbus_router.schedules.timetable import Timetable

POLL_INTERVAL = timedelta(seconds=1)
KEPT_WHEN_DONE = timedelta(days=7)
AT_ONCE = 100
SETTLE_SECONDS = 15
"""How long a clock that has jumped must keep its new time before a run starts by it."""


class Scheduler:
    """Watches the clock, and appends `run.started` for each job and heartbeat that is due."""

    def __init__(self, service: Service, store: JobStore, clock: Clock, watch: JumpWatch) -> None:
        self.timetable = Timetable()
        self._log = service.log
        self._config = service.config
        self._alerts = Alerts(service.config, service.log)
        self._store = store
        self._clock = clock
        self._watch = watch
        self._wake: dict[str, datetime] = {}
        """By job: nothing is to be done before then. Only a hint, since the log decides."""
        self._latest = clock()
        """The latest time that a hint was worked out by."""

    async def run(self) -> None:
        while True:
            pause = POLL_INTERVAL
            with suppress(*BUS_ERRORS):
                pause = await self.tick() - self._clock()
            # Never for long: the wall clock jumps when a laptop wakes, and other routers add jobs.
            await asyncio.sleep(min(pause, POLL_INTERVAL).total_seconds())

    async def tick(self) -> datetime:
        """Starts what is due, and says when to come back."""
        jobs, now = await self._store.jobs(), self._now()
        if now is None:
            return self._clock() + POLL_INTERVAL
        if now < self._latest:
            self._wake, self._latest = {}, now
        self._wake = {job_id: self._wake.get(job_id, now) for job_id in jobs}
        due = [job for job in jobs.values() if self._wake[job.id] <= now]
        for start in range(0, len(due), AT_ONCE):
            batch = due[start : start + AT_ONCE]
            times = await asyncio.gather(*map(self._start_if_due, batch))
            self._wake.update((job.id, time or now) for job, time in zip(batch, times, strict=True))
        await self._start_heartbeats(now)
        return min([now + POLL_INTERVAL, *self._wake.values()])

    def _now(self) -> datetime | None:
        """The time, unless the clock has just jumped."""
        now = self._clock()
        if not self._watch.believes(now):
            return None
        self._latest = max(self._latest, now)
        return now

    async def _start_if_due(self, job: Job) -> datetime | None:
        """Starts a run if one is due, and says when to look again."""
        latest = None if why_paused(self._config.current, job) else await LatestRun.of(self._log, job.id)
        if (now := self._now()) is None or latest is None:
            return now and now + POLL_INTERVAL
        due = self.timetable.next_run(job, latest, now)
        if due is None:
            assert latest.run
            if now < (expiry := latest.run.at + KEPT_WHEN_DONE):
                return expiry
            await self._store.remove(job.id, Origin(cause=f"job:{job.id}", audience=job.creator.audience))
        elif due > now:
            return due
        elif not latest.is_running:
            # Counting on from now makes one run of all the times that were missed.
            following = calendar.next_repeat(job.schedule, now)
            if await latest.start(self._log, job.creator.audience, due, now, following):
                return following or now + KEPT_WHEN_DONE
        return now + POLL_INTERVAL / 4

    async def _start_heartbeats(self, began: datetime) -> None:
        config = self._config.current
        agents, unreadable = heartbeat.agents_with_tasks(config, self._config.home)
        self.timetable.note_checklists(config, agents, began)
        for agent in agents:
            latest, now = await LatestRun.of(self._log, heartbeat.job_id(agent)), self._now()
            if now and not latest.is_running and self.timetable.next_beat(config, agent, latest, now) <= now:
                await latest.start(self._log, OWNER, now, now, None, heartbeat_of=agent.id)
        await self._report_unreadable(unreadable)

    async def _report_unreadable(self, unreadable: Mapping[str, FileRefused]) -> None:
        """Tells the owner of each checklist that cannot be read, since its heartbeat is off."""
        config = self._config.current
        for agent in config.agents.all:
            name = f"heartbeat-unreadable-{agent.id}"
            if (error := unreadable.get(agent.id)) is None:
                self._alerts.end(name)
                continue
            folder = config.workspace(self._config.home, agent)
            text = tr(
                "The heartbeat of {agent} is off. In {folder}: {error}",
                agent=agent.id,
                folder=folder,
                error=error,
            )
            await self._alerts.tell(name, text)
