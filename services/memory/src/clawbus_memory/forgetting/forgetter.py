"""Takes each request to forget to its end: close the sessions, plan, erase.

The request and the plan are in the log, so after a crash the same code simply runs again. One plan serves
all the requests before it, so the log is read as often for a thousand sessions as for one.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence

from clawbus_common import session_keys, subjects
from clawbus_common.attachments import attached_blobs
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events.forgetting import (
    ForgetFinished,
    ForgetPlanned,
    ForgetRequested,
    MessagesForgotten,
    SessionForgotten,
)
from clawbus_common.events.session import ReplyForwarded
from clawbus_common.log import BUS_ERRORS, Log
from clawbus_common.memory_api import ForgetWanted, Forgotten, IdleWanted
from clawbus_common.overheard import Overheard
from clawbus_memory.forgetting import erasing, files
from clawbus_memory.forgetting.erasing import ORIGIN
from clawbus_memory.forgetting.families import Families, idle_since
from clawbus_memory.forgetting.notices import tell_those_waiting
from clawbus_memory.forgetting.traces import SessionTraces, Traces
from clawbus_memory.projection import EVENTS_AT_A_STRETCH, Projection

logger = logging.getLogger(__name__)

# A runner looks at its session a few times a second, and lets go when it finds it closed.
LET_GO_SECONDS = 1.0
RETRY_SECONDS = 5.0
# Telegram repeats at most 100 updates.
REMEMBERED_IDS = 256

Follower = Callable[[Collection[str]], Awaitable[None]]
"""Drops what it has derived from some sessions, given their subjects."""


class Forgetter:
    def __init__(
        self, config: LiveConfig, log: Log, projection: Projection, followers: Sequence[Follower]
    ) -> None:
        self._config = config
        self._log = log
        self._projection = projection
        self._followers = followers
        self._busy = asyncio.Lock()
        self._interrupted = asyncio.Event()

    async def forget(self, wanted: ForgetWanted) -> Forgotten:
        subject = subjects.session(wanted.key)
        async with self._busy:
            family = (await self._projection.ask(Families)).of(subject)
            if not family:
                raise ClawbusError(
                    f"There is no session {wanted.key!r}. `clawbus sessions list` shows the keys."
                )
            written = await self._files_written(family)
            if not wanted.dry_run:
                await self._request(subject)
                await self._see_through()
        return Forgotten(sessions=tuple(family.values()), files=written)

    async def forget_idle(self, wanted: IdleWanted) -> Forgotten:
        async with self._busy:
            families, roots = await self._projection.ask(lambda rows: idle_since(rows, wanted.since))
            written = await self._files_written(families.of(*roots))
            if roots and not wanted.dry_run:
                try:
                    roots = [root for root in roots if await self._request_if_still_idle(root, families)]
                except BUS_ERRORS:
                    self._interrupted.set()
                    raise
                await self._see_through()
        return Forgotten(sessions=tuple(families.of(*roots).values()), files=written)

    async def _files_written(self, members: Iterable[str]) -> tuple[str, ...]:
        written, end = set[str](), await self._log.head() + 1
        for member in members:
            written.update(map(str, files.markdown_written(self._config, await self._read(member, end))))
        return tuple(sorted(written))

    async def _request(self, root: str) -> int:
        return (await self._log.append(subjects.FORGETTING, ForgetRequested(session=root), ORIGIN)).seq

    async def _request_if_still_idle(self, root: str, families: Families) -> bool:
        for member in (members := families.of(root)):
            if await self._log.head(member) > families.seen_until:
                return False
        # Closed at once, so that what is said while the others are prepared starts a new session.
        end = SessionForgotten(request=await self._request(root))
        for member in members:
            await self._log.append(member, end, ORIGIN)
        return True

    async def _see_through(self) -> None:
        try:
            await self._work_off()
        except Exception as error:
            self._interrupted.set()
            raise ClawbusError(
                f"Erasing is not finished, and the gateway will keep trying: {cause_of(error)}"
            ) from error

    async def resume(self) -> None:
        """Finishes what a crash or a failure left undone."""
        while True:
            self._interrupted.clear()
            try:
                async with self._busy:
                    await self._work_off()
            except Exception as error:
                expected = isinstance(error, (ClawbusError, OSError, *BUS_ERRORS))
                logger.error("A session is not fully erased yet. %r", error, exc_info=not expected)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                await self._interrupted.wait()

    async def _work_off(self) -> None:
        roots: dict[int, str] = {}
        plans: dict[int, ForgetPlanned] = {}
        async for record in self._log.read(subjects.FORGETTING):
            match event := record.event:
                case ForgetRequested():
                    roots[record.seq] = event.session
                case ForgetPlanned():
                    plans[event.request] = event
                    roots = {request: root for request, root in roots.items() if request > event.request}
                case ForgetFinished():
                    plans.pop(event.request, None)
        for plan in plans.values():
            await self._erase(plan)
        if roots:
            await self._erase(await self._plan(roots))

    async def _forks_of(self, subject: str) -> list[str]:
        family = (await self._projection.ask(Families)).of(subject)
        return [member for member, key in family.items() if session_keys.is_fork(key)]

    async def _close(self, roots: Mapping[int, str]) -> dict[str, int]:
        """Ends the sessions' turns, and gives where each was closed. One may start a child until then."""
        ends: dict[str, int] = {}
        while True:
            families, busy = await self._projection.ask(Families), False
            # Of two requests for one session, the later counts.
            requests = {member: request for request, root in roots.items() for member in families.of(root)}
            if not (still_open := requests.keys() - ends.keys()):
                return ends
            for subject in still_open:
                end = SessionForgotten(request=requests[subject])
                earlier = [r.seq async for r in self._log.read(subject, after=end.request) if r.event == end]
                last = await self._log.last(subject)
                busy = busy or not (last and isinstance(last.event, ReplyForwarded))
                ends[subject] = earlier[0] if earlier else (await self._log.append(subject, end, ORIGIN)).seq
            await asyncio.sleep(LET_GO_SECONDS if busy else 0)

    async def _read(self, subject: str, end: int) -> SessionTraces:
        session = SessionTraces()
        async for record in self._log.read(subject):
            if record.seq < end:
                session.add(record)
        return session

    async def _plan(self, roots: Mapping[int, str]) -> ForgetPlanned:
        ends = await self._close(roots)
        sessions = {subject: await self._read(subject, end) for subject, end in ends.items()}
        blobs = [blob.name for blob in await self._log.blobs.all() if blob.owner in ends]
        traces = Traces(ends, sessions)
        # Not subject by subject: NATS 2.9 can overlook events on one that has had deletions.
        async for record in self._log.read(subjects.EVERYTHING):
            for copy in traces.add(record):
                blobs += filter(None, (copy.blob, *attached_blobs(copy.event)))
            if record.seq % EVENTS_AT_A_STRETCH == 0:
                await asyncio.sleep(0)

        # These need the sessions' events, so they come before the plan, which lets those go.
        await tell_those_waiting(self._log, traces, min(roots))
        await self._bar_repeats(traces)
        for chat in map(self._config.current.channels.first_address, traces.received):
            await asyncio.to_thread(Overheard(self._config.home, chat).erase)
        for subject, session in sessions.items():
            await asyncio.to_thread(files.delete_commands, self._config.home, subject)
            await asyncio.to_thread(files.delete_summaries, self._config, subject, session)
            await asyncio.to_thread(files.delete_inbox, self._config, subject, session)

        events = {subject: session.seqs for subject, session in sessions.items()} | traces.copies
        plan = ForgetPlanned(
            request=max(roots),
            sessions=tuple(ends),
            events={subject: tuple(seqs) for subject, seqs in events.items()},
            blobs=tuple(blobs),
            costs=tuple(cost for session in sessions.values() for cost in session.costs),
        )
        await self._log.append(subjects.FORGETTING, plan, ORIGIN)
        return plan

    async def _bar_repeats(self, traces: Traces) -> None:
        for chat, ids in traces.received.items():
            last = await self._log.last(subject := subjects.forgotten(chat))
            earlier = last.event.ids if last and isinstance(last.event, MessagesForgotten) else ()
            latest = tuple(dict.fromkeys((*earlier, *ids)))[-REMEMBERED_IDS:]
            await self._log.append(subject, MessagesForgotten(ids=latest), ORIGIN)

    async def _erase(self, plan: ForgetPlanned) -> None:
        # Once the projection is past the plan, it does not miss the event that it saw last.
        await self._projection.ask(lambda _: None)
        await erasing.erase_events(self._log, plan)
        # Before the loans, since until now a search could make new ones.
        for follower in self._followers if plan.sessions else ():
            await follower(frozenset(plan.sessions))
        await erasing.erase_blobs(self._log, plan, self._forks_of)
        # Deleted rows would stay in DuckDB's free blocks and in its write-ahead log.
        await self._projection.ask(lambda _: None, rebuild=True)
        await self._log.append(subjects.FORGETTING, ForgetFinished(request=plan.request), ORIGIN)
