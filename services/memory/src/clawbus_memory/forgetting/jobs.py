"""Erases the text of each job that has been removed, by whatever means that was done."""

import asyncio
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from clawbus_common.bus.log import Conflict, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_common.events.codec import Record
from clawbus_common.events.forgetting import Erased
from clawbus_common.events.schedules import Job, JobAdded, JobRemoved, RunStarted
from clawbus_common.history.backup.temp_files import remove_abandoned_drafts
from clawbus_memory.forgetting.deleting import Deleter
from clawbus_memory.forgetting.erasing import ORIGIN, erase_blobs
from clawbus_memory.projection.projector import Projection


@dataclass
class JobHistory:
    """The jobs that exist or were removed, folded from `control.jobs`.

    An `erased` event there follows the removals that have been dealt with.
    """

    head: int = 0
    jobs: dict[str, Job] = field(default_factory=dict)
    added: dict[str, Record] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    """The jobs whose text is still to be erased."""

    @classmethod
    async def read(cls, log: Log) -> Self:
        history = cls()
        async for record in log.read(subjects.JOBS):
            history.head = record.seq
            match record.event:
                case JobAdded(job=job):
                    history.jobs[job.id], history.added[job.id] = job, record
                case JobRemoved(job=job_id):
                    history.jobs.pop(job_id, None)
                    history.removed.add(job_id)
                case Erased():
                    history.removed.clear()
        return history

    def asked_for_in(self, sessions: Container[str]) -> list[Job]:
        """Returns the jobs that were created in one of these sessions."""
        return [
            job
            for job in self.jobs.values()
            if job.creator.session_key and subjects.session(job.creator.session_key) in sessions
        ]


class RemovedJobs:
    """Erases removed jobs. Copies of a job's text name the subject of its runs as their source."""

    def __init__(self, config: LiveConfig, log: Log, projection: Projection) -> None:
        self._config = config
        self._log = log
        self._projection = projection
        self._done_until = 0
        self._was_interrupted = True
        """The last attempt did not finish, or was another process's."""

    async def erase(self) -> None:
        """Erases each removed job, once its run has ended: a running job may have removed itself."""
        if await self._log.head(subjects.JOBS) == self._done_until:
            return
        history = await JobHistory.read(self._log)
        ended = {job_id for job_id in history.removed if not await self._is_running(job_id)}
        if ended:
            await self._erase(history, ended)
        if not history.removed:
            self._done_until, self._was_interrupted = history.head, False
        elif ended == history.removed:
            with suppress(Conflict):
                marked = await self._log.append(subjects.JOBS, Erased(), ORIGIN, after=history.head)
                self._done_until = marked.seq

    async def _is_running(self, job_id: str) -> bool:
        last = await self._log.last(subjects.runs(job_id))
        return last is not None and isinstance(last.event, RunStarted)

    async def _erase(self, history: JobHistory, job_ids: set[str]) -> None:
        resuming, self._was_interrupted = self._was_interrupted, True
        added = [history.added[job_id] for job_id in job_ids & history.added.keys()]
        deleter = Deleter(self._config, self._log)
        owners = await erase_blobs(
            self._log,
            deleter,
            self._projection,
            names={record.blob for record in added if record.blob},
            sources=set(map(subjects.runs, job_ids)),
        )
        # The tables hold a run's messages and its failure, and nothing of the job itself.
        stale = resuming or bool(owners - {subjects.JOBS})
        await self._projection.ask(lambda _: None, rebuild=stale)
        await deleter.delete_events({subjects.JOBS: [record.seq for record in added]})
        if resuming:
            await deleter.drop_remains()
        await asyncio.to_thread(remove_abandoned_drafts, self._config)
        self._was_interrupted = False
