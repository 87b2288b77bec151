"""Records in the log how far the router has come, so that it never routes an old message again.

A broker keeps a consumer's position in one small file, which a crash or a full disk can leave empty. It then
delivers every message again, and a session remembers only its latest ones.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.codec import Record
from clawbus_common.events.upkeep import MessagesRouted

SAVE_EVERY_EVENTS = 200
"""Fewer than the ids that a session remembers, so it drops any repeat that comes after the last checkpoint."""
SAVE_EVERY_SECONDS = 600
FRESH = timedelta(seconds=0.2)
"""A session still remembers a message this young, which spares nearly every turn a read of the checkpoint."""


class Checkpoint:
    """The sequence up to which every message has been routed."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._saved = self._reached = 0

    async def is_past(self, record: Record) -> bool:
        """Whether a saved checkpoint shows that this message has been routed."""
        if record.seq > self._saved and abs(datetime.now(UTC) - record.time) > FRESH:
            last = await self._log.last(subjects.ROUTED)
            if last and isinstance(last.event, MessagesRouted):
                self._saved = max(self._saved, last.event.until)
        return record.seq <= self._saved

    async def advance(self, record: Record) -> None:
        """Counts a message as routed, and saves the checkpoint if it has fallen far behind."""
        self._reached = record.seq
        if self._reached - self._saved >= SAVE_EVERY_EVENTS:
            await self._save()

    async def save_periodically(self) -> None:
        """Saves the checkpoint on a timer, since schedules can push ids out of a session's memory too."""
        while True:
            await asyncio.sleep(SAVE_EVERY_SECONDS)
            if self._reached > self._saved:
                await self._save()

    async def _save(self) -> None:
        until = self._reached
        with suppress(*BUS_ERRORS):
            await self._log.append(subjects.ROUTED, MessagesRouted(until=until), Origin(cause="upkeep"))
            self._saved = max(self._saved, until)
