"""Takes messages off the broker's disk, a few at a time or many at once. Every step may run twice.

NATS 2.15 rewrites a block of up to 8 MiB for each message that it erases, and takes no append meanwhile. So on
the gateway's own server, many messages are dropped from the files in one restart.
"""

import asyncio
import math
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from clawbus_common.bus import blobs, log_files
from clawbus_common.bus.blobs import Blob
from clawbus_common.bus.connection import outside_url
from clawbus_common.bus.log import Log
from clawbus_common.bus.streams import durable_consumers, stream_details
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.text.i18n import tr

MANY_MESSAGES = 400
"""From this many on, a restart holds up other chats less than erasing each would."""
MOST_HELD_OF_A_TURN = 64
MESSAGES_PER_BLOB = 2
LONG_WAITS = (b'"timer.set"', b'"exit.awaited"')

Events = Mapping[str, Collection[int]]
"""Sequences, by subject."""
MessageFilter = Callable[[int, str], bool]
"""Takes a message's sequence and subject."""


class Deleter:
    """Deletes events and blobs so that their bytes leave the broker's files."""

    def __init__(self, config: LiveConfig, log: Log) -> None:
        self._log = log
        self._store = None if outside_url(config) else config.home.log

    async def delete_events(self, events: Events) -> None:
        """Deletes events, the newest first, so that a runner which reads a session meanwhile finds no gap."""
        to_delete = sorted((seq for seqs in events.values() for seq in seqs), reverse=True)
        at_once = await self._consumed(events) if self._store and len(to_delete) >= MANY_MESSAGES else set()
        if len(at_once) < MANY_MESSAGES:
            at_once.clear()
        for seq in to_delete:
            if seq not in at_once:
                began = time.monotonic()
                await self._log.erase(seq)
                # Turns get the broker for at least half of the time.
                await asyncio.sleep(time.monotonic() - began)
        if at_once:
            await self._drop(subjects.STREAM, lambda seq, _: seq in at_once)

    async def delete_blobs(self, to_delete: Sequence[Blob]) -> None:
        """Deletes blobs, which must be hidden already."""
        if self._store and len(to_delete) * MESSAGES_PER_BLOB >= MANY_MESSAGES:
            parts = {subject for blob in to_delete for subject in blob.subjects}
            await self._drop(blobs.STREAM, lambda _, subject: subject in parts)
            return
        for blob in to_delete:
            await self._log.blobs.erase(blob)

    async def drop_remains(self) -> None:
        """Drops what the server has deleted and not erased, as when it was killed between the two."""
        if self._store:
            await self._drop(subjects.STREAM, lambda *_: False)
            await self._drop(blobs.STREAM, lambda *_: False)

    async def _consumed(self, events: Events) -> set[int]:
        """Returns those of the events that no consumer still holds.

        A consumer would wait for ever for an event that left the files without the server's knowing.
        """
        floors = [
            (re.split(r"[*>]", each.subject or "")[0], each.acknowledged)
            for each in await durable_consumers(self._log)
            if each.working
        ]
        consumed = set[int]()
        for subject, seqs in events.items():
            floor = min((seq for prefix, seq in floors if subject.startswith(prefix)), default=math.inf)
            consumed.update(seq for seq in seqs if seq <= floor)
            # Any chat's waiting approval holds the runners' floor down.
            later = sorted(seq for seq in seqs if seq > floor)[:-MOST_HELD_OF_A_TURN]
            if later and subject.startswith("session."):
                consumed.update(set(later) - await self._timers(subject, later[0] - 1))
        return consumed

    async def _timers(self, subject: str, after: int) -> set[int]:
        """Returns a session's timers and waits. Of a closed session, runners hold only these and its last turn."""
        stored = self._log.read_stored(subject, after=after)
        return {each.seq async for each in stored if any(kind in each.data for kind in LONG_WAITS)}

    async def _drop(self, stream: str, should_delete: MessageFilter) -> None:
        if not (found := await self._find(stream, should_delete)):
            return
        assert self._store
        if stream == blobs.STREAM:
            # Its newest message must stay, or that sequence would be used again. The log's is never deleted.
            await self._log.blobs.write_barrier()
        await asyncio.to_thread(log_files.request_compaction, self._store, found)
        await self._log.client.wait_for_restart()
        if log_files.compaction_requested(self._store):
            raise ClawbusError(tr("The gateway has not restarted its NATS server to compact the log."))
        if await self._find(stream, should_delete):
            raise ClawbusError(tr("The log's files could not be compacted. The gateway's output says why."))

    async def _find(self, stream: str, should_delete: MessageFilter) -> log_files.Places:
        assert self._store
        first = (await stream_details(self._log, stream)).first_seq

        def is_unwanted(message: log_files.Message) -> bool:
            is_deleted = message.has_tombstone or message.seq < first
            return should_delete(message.seq, message.subject) or (
                is_deleted and _may_hold_text(message.subject)
            )

        return await asyncio.to_thread(log_files.find, self._store, stream, is_unwanted)


def _may_hold_text(subject: str) -> bool:
    """Says whether a message may hold users' text. A blob's description does not, and is never erased."""
    return not subject.startswith((blobs.DESCRIPTIONS, blobs.BOOKMARKS, blobs.BARRIER))
