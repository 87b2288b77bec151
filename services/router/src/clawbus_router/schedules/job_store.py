"""Reads and writes jobs, as a fold of `control.jobs`, and each job's latest run."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from clawbus_common.bus.log import Conflict, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience, Origin, Trigger
from clawbus_common.events.codec import Record
from clawbus_common.events.schedules import Job, JobAdded, JobRemoved, RunEnded, RunStarted

Jobs = Mapping[str, Job]


class JobStore:
    """The jobs that exist. Several routers may each have one, since it catches up with the log before it answers."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._jobs: dict[str, Job] = {}
        self._head = 0
        self._read_to = -1
        """How long the whole log was at the last look."""
        self._erasures = 0
        self._lock = asyncio.Lock()

    async def jobs(self, *, as_of: int | None = None) -> Jobs:
        """The jobs now, or at least as they were when the log had come to `as_of`."""
        async with self._lock:
            if as_of is None or as_of > self._read_to:
                await self._catch_up()
            return self._jobs

    async def add(self, job: Job, origin: Origin, check: Callable[[Jobs], None]) -> Job:
        """Adds a job and returns it, or returns the one that the same request added before.

        `check` may raise to refuse it. The append is conditional, so the jobs that it saw are all that there are.
        """
        key = job.creator.session_key
        added = JobAdded(job=job, borrowed=(subjects.session(key),) if key else ())
        async with self._lock:
            while True:
                await self._catch_up()
                if twin := next((j for j in self._jobs.values() if j.fingerprint == job.fingerprint), None):
                    return twin
                check(self._jobs)
                with suppress(Conflict):
                    record = await self._log.append(subjects.JOBS, added, origin, after=self._head)
                    self._fold(record)
                    return self._jobs[job.id]

    async def remove(self, job_id: str, origin: Origin) -> None:
        await self._log.append(subjects.JOBS, JobRemoved(job=job_id), origin)

    async def _catch_up(self) -> None:
        head = await self._log.head()
        if head == self._read_to:
            return
        # Forgetting a session turns the events that added its jobs into removals.
        if (erasures := await self._log.head(subjects.FORGETTING)) != self._erasures:
            self._jobs, self._head, self._read_to, self._erasures = {}, 0, -1, erasures
        async for record in self._log.read(subjects.JOBS, after=self._head):
            self._fold(record)
        self._read_to = head

    def _fold(self, record: Record) -> None:
        self._head = record.seq
        match record.event:
            case JobAdded(job=job):
                self._jobs[job.id] = job
            case JobRemoved(job=job_id):
                self._jobs.pop(job_id, None)


@dataclass(frozen=True)
class LatestRun:
    """A job's latest run, if it has had one, and how that ended."""

    job: str
    seq: int = 0
    run: RunStarted | None = None
    ended: RunEnded | None = None

    @classmethod
    async def of(cls, log: Log, job_id: str) -> "LatestRun":
        match await log.last(subjects.runs(job_id)):
            case Record(seq=seq, event=RunStarted() as run):
                return cls(job_id, seq, run)
            case Record(seq=seq, event=RunEnded() as ended):
                return cls(job_id, seq, ended.run, ended)
        return cls(job_id)

    @property
    def is_running(self) -> bool:
        return self.run is not None and self.ended is None

    def is_delivered(self, job: Job) -> bool:
        """Whether the job is over, and has neither a failure nor a result to show."""
        has_chat = job.to is not None and job.to.channel != "cli"
        return bool(has_chat and self.ended and self.ended.outcome == "ok" and not self.ended.run.next_due)

    async def start(
        self,
        log: Log,
        audience: Audience,
        due: datetime,
        now: datetime,
        next_due: datetime | None,
        *,
        heartbeat_of: str | None = None,
    ) -> bool:
        """Starts the job's next run. Returns False if another router has done so since this was read."""
        failures = self.ended.run.failures + 1 if self.ended and self.ended.went_wrong else 0
        run = RunStarted(
            job=self.job, heartbeat_of=heartbeat_of, due=due, at=now, next_due=next_due, failures=failures
        )
        trigger: Trigger = "heartbeat" if heartbeat_of else "job"
        origin = Origin(cause=f"{trigger}:{self.job}:{self.seq}", trigger=trigger, audience=audience)
        try:
            await log.append(subjects.runs(self.job), run, origin, after=self.seq)
        except Conflict:
            return False
        return True
