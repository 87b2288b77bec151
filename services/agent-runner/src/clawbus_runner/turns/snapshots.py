"""Stores the folded state of a long session, so that a cold read need not start at its first event.

A snapshot is a cache. It is a blob of its session, tagged with the sessions whose text it holds, so it is
erased with any of them. It is used only by the version of the fold that made it.
"""

import logging
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cache
from uuid import uuid4

from pydantic import TypeAdapter

from clawbus_common.bus.blobs import MissingBlob
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events.forgetting import QuotesErased, SessionForgotten
from clawbus_runner.core.evolve import FOLD_VERSION
from clawbus_runner.core.state import State

logger = logging.getLogger(__name__)


HEADER = b"fold %d\n" % FOLD_VERSION


@dataclass(frozen=True)
class Snapshot:
    state: State
    sources: Mapping[int, tuple[str, ...]]
    """The source sessions of the events that hold copied text, by sequence."""
    id: str = field(default_factory=lambda: uuid4().hex)
    """Two runners may save one state at once, and equal bytes would make them race for one blob."""


@cache
def _codec() -> TypeAdapter[Snapshot]:
    return TypeAdapter(Snapshot)


class Snapshots:
    def __init__(self, log: Log, subject: str) -> None:
        self._log = log
        self._subject = subject

    async def load(self) -> Snapshot | None:
        name = await self._log.blobs.bookmarked(self._subject)
        if name is None:
            return None
        try:
            data = await self._log.blobs.get(name)
            snapshot = _codec().validate_json(data.removeprefix(HEADER)) if data.startswith(HEADER) else None
        except (MissingBlob, ValueError):
            return None
        # An erasure takes the events first, and then the blobs.
        return snapshot if snapshot and await self._log.holds(snapshot.state.head) else None

    async def save(self, snapshot: Snapshot) -> None:
        blobs = self._log.blobs
        lenders = sorted({lender for lenders in snapshot.sources.values() for lender in lenders})
        try:
            name = await blobs.put(self._subject, HEADER + _codec().dump_json(snapshot), lenders)
            # An erasure that began before the blob was there may not have seen it.
            if await self._erased_since(snapshot.state.head):
                await blobs.erase_named(name)
            else:
                await blobs.bookmark(name)
        except (*BUS_ERRORS, ValueError) as error:
            logger.warning("Cannot store a snapshot of %s: %s", self._subject, type(error).__name__)

    async def _erased_since(self, seq: int) -> bool:
        async with aclosing(self._log.read(self._subject, after=seq)) as later:
            return any([isinstance(each.event, SessionForgotten | QuotesErased) async for each in later])
