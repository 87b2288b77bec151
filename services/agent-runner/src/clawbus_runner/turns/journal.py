"""Keeps one session's state up to date with the log, and appends its events. Dropping it loses nothing."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Protocol

from clawbus_common.bus.log import BUS_ERRORS, Conflict, Log
from clawbus_common.events.base import Origin
from clawbus_common.events.codec import Event, Record
from clawbus_common.events.forgetting import QuotesErased, SessionForgotten
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.imports import HistoryImported
from clawbus_common.history.lineage import history_of
from clawbus_runner.core.decide import decide
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.state import Pending, State
from clawbus_runner.turns.provenance import copied_lenders
from clawbus_runner.turns.snapshots import Snapshot, Snapshots

BUS_RETRY_SECONDS = 0.2
WATCH_AFTER_SECONDS = 0.3
RECHECK_SECONDS = 10
SNAPSHOT_EVERY = 1000
"""In events, or imported messages."""


class EventStore(Protocol):
    def read(self, subject: str, *, after: int) -> AsyncGenerator[Record]: ...

    def changes(self, subject: str, at_least_every: float) -> AsyncGenerator[None]: ...

    async def append(
        self, subject: str, event: Event, origin: Origin, *, after: int, lenders: tuple[str, ...]
    ) -> Record: ...


class Journal:
    def __init__(self, log: EventStore, subject: str) -> None:
        self.state = State()
        self.subject = subject
        self._log = log
        self._lock = asyncio.Lock()
        self._sources: dict[int, tuple[str, ...]] = {}
        """The source sessions of the events whose copied text has not been erased, by sequence."""
        self._snapshots = Snapshots(log, subject) if isinstance(log, Log) else None
        self._since_snapshot = 0

    async def include(self, record: Record) -> None:
        """Makes sure that the state has come as far as this event."""
        async with self._lock:
            if record.after == self.state.head and not isinstance(record.event, SessionForked):
                self._take(record)
            elif record.seq > self.state.head:
                await self._read_tail()

    async def refresh(self) -> None:
        async with self._lock:
            await self._read_tail()

    async def settled(self, pending: Pending) -> None:
        """Returns once the request needs no result any more, as after `/stop`."""
        # Most requests are over before it pays to listen.
        await asyncio.sleep(WATCH_AFTER_SECONDS)
        async with aclosing(self._log.changes(self.subject, RECHECK_SECONDS)) as changes:
            async for _ in changes:
                with suppress(*BUS_ERRORS):
                    await self.refresh()
                if not self.state.pending_at(pending.seq):
                    return

    async def advance(self) -> None:
        """Appends what the core decides, until it has nothing more to say."""
        async with self._lock:
            while decision := decide(self.state):
                await self._try_append(decision.event, decision.origin)
        if self._snapshots and self._since_snapshot >= SNAPSHOT_EVERY and self.state.turn is None:
            self._since_snapshot = 0
            await self._snapshots.save(Snapshot(self.state, dict(self._sources)))

    async def append_if(self, condition: Callable[[State], bool], event: Event, origin: Origin) -> bool:
        """Appends only to a log of which the condition is true."""
        async with self._lock:
            while condition(self.state):
                if await self._try_append(event, origin):
                    return True
        return False

    async def record(self, pending: Pending, event: Event) -> bool:
        """Appends what came of an open request. It outlasts a broker's restart, since results cost money."""
        while True:
            try:
                return await self.append_if(
                    lambda state: bool(state.pending_at(pending.seq)), event, pending.origin
                )
            except BUS_ERRORS:
                await asyncio.sleep(BUS_RETRY_SECONDS)

    async def _try_append(self, event: Event, origin: Origin) -> bool:
        lenders = copied_lenders(self.state, self._sources, event)
        try:
            record = await self._log.append(
                self.subject, event, origin, after=self.state.head, lenders=lenders
            )
        except Conflict:
            await self._read_tail()
            return False
        self._take(record)
        return True

    def _take(self, record: Record) -> None:
        self.state = _fold(self.state, self._sources, record)
        self._since_snapshot += _weight(record)

    async def _read_tail(self) -> None:
        if not self.state.head and self._snapshots and (snapshot := await self._snapshots.load()):
            self.state, self._sources = snapshot.state, dict(snapshot.sources)
        async for record in self._log.read(self.subject, after=self.state.head):
            if isinstance(record.event, SessionForked) or (
                isinstance(record.event, QuotesErased) and self._sources
            ):
                return await self._read_again(record.seq)
            self._take(record)
        return None

    async def _read_again(self, since: int) -> None:
        """Folds from the start, for what a fork inherits or to drop erased text. Meanwhile the old state stays."""
        state, sources = State(), dict[int, tuple[str, ...]]()
        async for record in history_of(self._log, self.subject):
            if isinstance(record.event, QuotesErased) and record.seq > since:
                return await self._read_again(record.seq)
            state = _fold(state, sources, record)
            self._since_snapshot += _weight(record)
        self.state, self._sources = state, sources
        return None


def _weight(record: Record) -> int:
    return len(record.event.messages) if isinstance(record.event, HistoryImported) else 1


def _fold(state: State, sources: dict[int, tuple[str, ...]], record: Record) -> State:
    if isinstance(record.event, SessionForgotten):
        state = State()
        sources.clear()
    elif record.lenders and not record.redacted:
        sources[record.seq] = record.lenders
    return evolve(state, record)
