"""Takes each request to forget to its end: close the sessions, plan, erase.

The request and the plan are in the log, so after a crash the same code simply runs again. One plan serves
all the requests before it, so the chats are read as often for a thousand sessions as for one.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress

from cachetools import TTLCache

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.memory import (
    FORGET_SECONDS,
    ForgetIdleRequest,
    ForgetOutcomeRequest,
    ForgetSessionRequest,
    Forgotten,
    ForgottenJob,
    Nothing,
)
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events import subjects
from clawbus_common.events.forgetting import ForgetFinished, ForgetPlanned, ForgetRequested, SessionForgotten
from clawbus_common.history.backup.temp_files import remove_abandoned_drafts
from clawbus_common.home import durable
from clawbus_common.text.i18n import tr
from clawbus_memory.forgetting import erasing, files
from clawbus_memory.forgetting.deleting import Deleter
from clawbus_memory.forgetting.erasing import ORIGIN
from clawbus_memory.forgetting.in_use import is_waiting
from clawbus_memory.forgetting.inventory import InventoryCache, SessionInventory
from clawbus_memory.forgetting.jobs import JobHistory, RemovedJobs
from clawbus_memory.forgetting.pipeline_steps import later_steps
from clawbus_memory.forgetting.planning import make_plan
from clawbus_memory.projection.families import Families, used_since
from clawbus_memory.projection.projector import Projection

logger = logging.getLogger(__name__)

POLL_SECONDS = 2.0
RETRY_SECONDS = 3.0

DerivedDataEraser = Callable[[Collection[str]], Awaitable[None]]
"""Drops what it has derived from some sessions, given their subjects."""


class Forgetter:
    """Answers requests to forget, one at a time, and finishes those that were cut short."""

    def __init__(
        self,
        config: LiveConfig,
        log: Log,
        projection: Projection,
        erasers: Sequence[DerivedDataEraser],
        before_erasing: Callable[[], Awaitable[None]],
    ) -> None:
        self._config = config
        self._log = log
        self._projection = projection
        self._erasers = erasers
        self._before_erasing = before_erasing
        self._removed_jobs = RemovedJobs(config, log, projection)
        self._inventories = InventoryCache(log)
        self._busy = asyncio.Lock()
        self._interrupted = asyncio.Event()
        self._outcomes: TTLCache[str, asyncio.Task[Forgotten]] = TTLCache(100, FORGET_SECONDS)

    async def answer(self, asked: ForgetSessionRequest | ForgetIdleRequest) -> Forgotten:
        """Carries out a request, and keeps its outcome for a caller who loses the connection."""
        work = self.forget(asked) if isinstance(asked, ForgetSessionRequest) else self.forget_idle(asked)
        self._outcomes[asked.ticket] = task = asyncio.create_task(work)
        return await task

    async def outcome(self, asked: ForgetOutcomeRequest) -> Forgotten:
        """Returns the outcome of an earlier request again."""
        if task := self._outcomes.get(asked.ticket):
            return await task
        raise ClawbusError(tr("The memory service or the broker restarted before it could answer."))

    async def forget(self, asked: ForgetSessionRequest) -> Forgotten:
        """Erases one session with its sub-agents, forks and jobs."""
        subject = subjects.session(asked.key)
        async with self._busy:
            families, roots = await self._projection.ask(Families), [subject]
            if parent := families.parent_of(subject):
                roots += await later_steps(self._log, parent, subject)
            family = families.of(*roots)
            jobs = (await JobHistory.read(self._log)).asked_for_in({subject, *family})
            if not (family or jobs):
                raise ClawbusError(
                    tr("There is no session {key!r}. `clawbus sessions list` shows the keys.", key=asked.key)
                )
            written = self._files_written((await self._read_whole(family)).values())
            if not asked.dry_run:
                # The later steps first: after a crash, the same command still finds them all.
                for root in reversed(roots):
                    await self._request(root)
                await self._finish_or_explain()
        return Forgotten(
            sessions=tuple(family.values()),
            files=written,
            jobs=tuple(ForgottenJob(id=job.id, name=job.name) for job in jobs),
        )

    async def forget_idle(self, asked: ForgetIdleRequest) -> Forgotten:
        """Erases the sessions in which nothing has happened since a time, and which wait for nothing."""
        async with self._busy:
            families, used = await self._projection.ask(lambda rows: used_since(rows, asked.since))
            sessions = await self._read_whole(families.of(*families.roots_without(used)))
            for subject, session in sessions.items():
                if await is_waiting(self._config.home, self._log, subject, session, asked.since):
                    used.append(subject)
            roots = families.roots_without(used)
            written = self._files_written(sessions[member] for member in families.of(*roots))
            if roots and not asked.dry_run:
                try:
                    roots = [root for root in roots if await self._request_if_still_idle(root, families)]
                except BUS_ERRORS:
                    self._interrupted.set()
                    raise
                await self._finish_or_explain()
        return Forgotten(sessions=tuple(families.of(*roots).values()), files=written)

    async def erase_jobs(self, nothing: Nothing) -> Nothing:
        """Erases the text of the jobs that have been removed."""
        async with self._busy:
            await self._removed_jobs.erase()
        return nothing

    async def _read_whole(self, members: Iterable[str]) -> dict[str, SessionInventory]:
        end = await self._log.head() + 1
        return {member: await self._inventories.read(member, end) for member in members}

    def _files_written(self, sessions: Iterable[SessionInventory]) -> tuple[str, ...]:
        paths = {path for session in sessions for path in files.markdown_written(self._config, session)}
        return tuple(sorted(map(str, paths)))

    async def _request(self, root: str, *, idle: bool = False) -> int:
        request = ForgetRequested(session=root, idle=idle)
        return (await self._log.append(subjects.FORGETTING, request, ORIGIN)).seq

    async def _request_if_still_idle(self, root: str, families: Families) -> bool:
        for member in (members := families.of(root)):
            if await self._log.head(member) > families.seen_until:
                return False
        # Closed at once, so that what is said while the others are prepared starts a new session.
        end = SessionForgotten(request=await self._request(root, idle=True))
        for member in members:
            await self._log.append(member, end, ORIGIN)
        return True

    async def _finish_or_explain(self) -> None:
        try:
            await self._finish_pending()
        except Exception as error:
            self._interrupted.set()
            raise ClawbusError(
                tr(
                    "Erasing is not finished, and the gateway will keep trying: {cause}",
                    cause=cause_of(error),
                )
            ) from error

    async def resume(self) -> None:
        """Finishes what a crash or a failure left undone, and erases each job that is removed."""
        self._interrupted.set()
        while True:
            try:
                async with self._busy:
                    if self._interrupted.is_set():
                        self._interrupted.clear()
                        await self._finish_pending()
                    with suppress(*BUS_ERRORS):
                        await self._removed_jobs.erase()
            except Exception as error:
                self._interrupted.set()
                expected = isinstance(error, (ClawbusError, OSError, *BUS_ERRORS))
                logger.error("Erasing is not finished yet. %r", error, exc_info=not expected)
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(POLL_SECONDS)

    async def _finish_pending(self) -> None:
        """Erases by each plan that is not finished, then plans and erases the requests that have none."""
        requests: dict[int, ForgetRequested] = {}
        plans: dict[int, ForgetPlanned] = {}
        async for record in self._log.read(subjects.FORGETTING):
            match event := record.event:
                case ForgetRequested():
                    requests[record.seq] = event
                case ForgetPlanned():
                    plans[event.request] = event
                    requests = {seq: each for seq, each in requests.items() if seq > event.request}
                case ForgetFinished():
                    plans.pop(event.request, None)
        for plan in plans.values():
            await self._erase(plan)
        if requests:
            await self._erase(
                await make_plan(self._config, self._log, self._projection, self._inventories, requests)
            )

    async def _erase(self, plan: ForgetPlanned) -> None:
        log, deleter = self._log, Deleter(self._config, self._log)
        self._inventories.clear()
        # Once the projection is past the plan, it does not miss the event that it saw last.
        await self._projection.ask(lambda _: None)
        # A change to shared memory must get its author while the announcement is still in the log.
        await self._before_erasing()
        await erasing.erase_events(log, deleter, plan)
        # Before the quotes, since until now a search could make new ones.
        for erase_derived in self._erasers if plan.sessions else ():
            await erase_derived(frozenset(plan.sessions))
        names = set(plan.blobs) - await erasing.blobs_in_use(log, plan.sessions)
        await erasing.erase_blobs(
            log, deleter, self._projection, names=names, sources=set(plan.sessions), kept=set(plan.kept)
        )
        await log.blobs.erase_unfinished()
        await self._removed_jobs.erase()
        await deleter.drop_remains()
        # Deleted rows would stay in DuckDB's free blocks and in its write-ahead log.
        await self._projection.ask(lambda _: None, rebuild=True)
        await asyncio.to_thread(remove_abandoned_drafts, self._config)
        # A power cut must not bring deleted files back.
        await asyncio.to_thread(durable.sync_file_systems, [self._config.home.root])
        await log.append(subjects.FORGETTING, ForgetFinished(request=plan.request), ORIGIN)
