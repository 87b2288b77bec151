"""Puts the parts of schedules together."""

import asyncio

from clawbus_common.bus.consumer import Consumer
from clawbus_common.contracts.schedules import ADD_JOB, LIST_JOBS, REMOVE_JOB, RUN_JOB
from clawbus_common.events import subjects
from clawbus_common.runtime.clocks import JumpWatch, wall_clock
from clawbus_common.runtime.service import Service
from clawbus_router.schedules.handlers import JobHandlers
from clawbus_router.schedules.job_store import JobStore
from clawbus_router.schedules.runs import RunExecutor
from clawbus_router.schedules.scheduler import SETTLE_SECONDS, Scheduler

# A run stays unacknowledged for as long as it takes, so any cap would let slow ones hold up the rest.
NO_CAP = -1


def start_schedules(service: Service, tasks: asyncio.TaskGroup) -> None:
    """Starts the scheduler, the consumers of runs and hooks, and the handlers of requests about jobs."""
    log, store = service.log, JobStore(service.log)
    scheduler, runs = (
        Scheduler(service, store, wall_clock, JumpWatch(SETTLE_SECONDS)),
        RunExecutor(service, store),
    )
    handlers = JobHandlers(service, store, scheduler.timetable, wall_clock)
    tasks.create_task(ADD_JOB.serve(log, handlers.add))
    tasks.create_task(LIST_JOBS.serve(log, handlers.list))
    tasks.create_task(REMOVE_JOB.serve(log, handlers.remove))
    tasks.create_task(RUN_JOB.serve(log, handlers.run))
    tasks.create_task(Consumer(log, "router-runs", subjects.ALL_RUNS, runs.handle_run, at_once=NO_CAP).run())
    tasks.create_task(
        Consumer(log, "router-hooks", subjects.ALL_HOOKS, runs.handle_hook, at_once=NO_CAP).run()
    )
    tasks.create_task(scheduler.run())
