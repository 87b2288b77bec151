"""Caches the recent end of a subject, for the runs that write to it or wait on it.

A hundred reminders for one chat would otherwise each read what the other ninety-nine wrote.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from clawbus_common.bus.log import Conflict, Log
from clawbus_common.events.base import Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import DeliveryEvent
from clawbus_common.events.messages import AnyMessage, MessageAccepted

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 1.0


class Tail:
    """One subject's recent events, by the id of the message that each is about."""

    def __init__(self, log: Log, subject: str) -> None:
        self._log = log
        self._subject = subject
        self._lock = asyncio.Lock()
        self._since: int | None = None
        self._head = 0
        self._read_at = 0.0
        self._latest: dict[str, Record] = {}
        """By the id of the message that each is about."""

    async def append_once(self, event: ReplyReady | AnyMessage, origin: Origin, since: int) -> Record:
        """Appends an event, unless any process has done so after the sequence `since`. Returns its record."""
        async with self._lock:
            if not self._covers(since):
                await self._read(since)
            while event.id not in self._latest:
                with suppress(Conflict):
                    self._take(await self._log.append(self._subject, event, origin, after=self._head))
                    break
                await self._read(since)
            return self._latest[event.id]

    async def wait_for(self, message_id: str, since: int, is_final: Callable[[Record], bool]) -> Record:
        """Waits for an event about a message, after the sequence `since`, that `is_final` accepts."""
        pause = FIRST_PAUSE_SECONDS
        while True:
            await asyncio.sleep(pause)
            async with self._lock:
                if not self._covers(since) or time.monotonic() - self._read_at >= FIRST_PAUSE_SECONDS:
                    await self._read(since)
            if (record := self._latest.get(message_id)) and is_final(record):
                return record
            pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)

    def _covers(self, since: int) -> bool:
        return self._since is not None and self._since <= since

    async def _read(self, since: int) -> None:
        start = since if self._since is None else min(since, self._since)
        after = max(start, self._head) if start == self._since else start
        head = await self._log.head(self._subject)
        if head > after:
            async for record in self._log.read(self._subject, after=after):
                self._take(record)
        self._since, self._head, self._read_at = start, max(self._head, head), time.monotonic()

    def _take(self, record: Record) -> None:
        self._head = max(self._head, record.seq)
        match event := record.event:
            case ReplyReady():
                self._latest.update(dict.fromkeys(event.in_reply_to or (event.id,), record))
            case MessageAccepted():
                self._latest[event.id] = record
            case _ if isinstance(event, DeliveryEvent):
                self._latest[event.part.reply] = record


class Tails:
    """Hands out one `Tail` for each subject, for as long as some run uses it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._in_use = WeakValueDictionary[str, Tail]()

    def __getitem__(self, subject: str) -> Tail:
        return self._in_use.setdefault(subject, Tail(self._log, subject))
