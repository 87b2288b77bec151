"""How far the router has come, noted in the log itself.

A broker rewrites a consumer's place in one small file, so a crash or a full disk can leave that empty. It then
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

NOTE_EVERY_EVENTS = 200
"""Fewer than the ids that a session remembers, so it drops any repeat that comes after the last note."""
NOTE_EVERY_SECONDS = 600
FRESH = timedelta(seconds=0.2)
"""A session still remembers a message this young, which spares nearly every turn a look at the notes."""


class Checkpoint:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._noted = self._reached = 0

    async def is_past(self, record: Record) -> bool:
        if record.seq > self._noted and abs(datetime.now(UTC) - record.time) > FRESH:
            note = await self._log.last(subjects.ROUTED)
            if note and isinstance(note.event, MessagesRouted):
                self._noted = max(self._noted, note.event.until)
        return record.seq <= self._noted

    async def reach(self, record: Record) -> None:
        self._reached = record.seq
        if self._reached - self._noted >= NOTE_EVERY_EVENTS:
            await self._note()

    async def keep_noting(self) -> None:
        """Schedules can fill a session's memory of ids while nobody writes."""
        while True:
            await asyncio.sleep(NOTE_EVERY_SECONDS)
            if self._reached > self._noted:
                await self._note()

    async def _note(self) -> None:
        until = self._reached
        with suppress(*BUS_ERRORS):
            await self._log.append(subjects.ROUTED, MessagesRouted(until=until), Origin(cause="upkeep"))
            self._noted = max(self._noted, until)
