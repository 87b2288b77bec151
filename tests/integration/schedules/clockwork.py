"""A router's scheduler on a fake clock, beside a real gateway that carries out the runs it starts.

The clock is years ahead, so the gateway's own scheduler finds nothing due.
"""

from datetime import timedelta

from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.schedules import AddJobRequest, ListJobsRequest
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Origin
from clawbus_common.events.schedules import Creator
from clawbus_common.runtime.clocks import JumpWatch
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import Tracer
from clawbus_router.schedules.handlers import JobHandlers
from clawbus_router.schedules.job_store import JobStore, LatestRun
from clawbus_router.schedules.scheduler import Scheduler
from tests.support.harness import until
from tests.unit.schedules.times import utc

TERMINAL = Creator(audience=OWNER)
ORIGIN = Origin(cause="test", audience=OWNER)


class Clockwork:
    def __init__(self, clawbus, log):
        self.log = log
        self.now = utc("2060-01-05T00:00")
        self.service = Service("router", LiveConfig(clawbus.home), log, Tracer("router", {}))
        self.restart()

    def restart(self):
        self.store = JobStore(self.log)
        self.scheduler = self.another_scheduler(self.store)
        self.handlers = JobHandlers(self.service, self.store, self.scheduler.timetable, lambda: self.now)

    def another_scheduler(self, store):
        """It believes every jump at once, since jumps are how this clock moves."""
        return Scheduler(self.service, store, lambda: self.now, JumpWatch(0))

    async def add(self, text, **fields):
        return await self.handlers.add(AddJobRequest(creator=TERMINAL, origin=ORIGIN, text=text, **fields))

    async def listed(self):
        return (await self.handlers.list(ListJobsRequest(by=TERMINAL))).jobs

    async def advance(self, **span):
        await self.go_to(self.now + timedelta(**span))

    async def go_to(self, time):
        """Returns once the runs that this starts have ended."""
        self.now, before = time, await self.log.head()
        await self.scheduler.tick()
        for job in {
            r.event.job
            async for r in self.log.read(subjects.ALL_RUNS, after=before)
            if not hasattr(r.event, "run")
        }:
            await self.ended(job)

    async def ended(self, job_id):
        async def ending():
            return (await LatestRun.of(self.log, job_id)).ended

        return await until(ending)

    async def runs(self, job_id):
        return [r.event async for r in self.log.read(subjects.runs(job_id)) if r.event.type == "run.started"]
