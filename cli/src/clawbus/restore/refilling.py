"""Fills an empty broker with a backup's log. Events refer to each other by sequence, so each keeps its own."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from clawbus.restore.reading import BackupItem, BlobCopy
from clawbus_common.bus import blobs
from clawbus_common.bus.consumer import add_restored_consumer
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.streams import delete_stream, stream_details
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.codec import Envelope, encode
from clawbus_common.events.forgetting import Erased
from clawbus_common.history.backup.layout import BackupHeader, BackupTrailer
from clawbus_common.text.i18n import tr

GAP = "control.gap"
"""A stream cannot skip a sequence, so each erased event has a stand-in here until all are stored."""
EVENTS_IN_FLIGHT = 200
STORING_SECONDS = 120


async def refill(log: Log, opening: BackupHeader, items: Iterable[BackupItem]) -> None:
    """Stores a backup's events, blobs and consumers. If that fails, the broker is left empty."""
    state = await stream_details(log)
    if state.last_seq or state.consumers or await log.blobs.all():
        raise ClawbusError(
            tr(
                "The NATS server that the backup's config or CLAWBUS_BUS_URL names has a Clawbus log already. "
                "Set CLAWBUS_BUS_URL to an empty server, or add --own-broker to keep the log in the home."
            )
        )
    try:
        await _store(log, items)
        head = await log.head()
        # A position past the end is from a log that had lost its latest events, and says nothing.
        positions_hold = all(each.done <= head for each in opening.consumers)
        for each in opening.consumers:
            done = each.done if positions_hold else 0
            await add_restored_consumer(
                log, each.name, each.subject, each.ack_wait, each.at_once, done=done, head=head
            )
    except BaseException:
        for stream in (subjects.STREAM, blobs.STREAM):
            with suppress(*BUS_ERRORS):
                await delete_stream(log, stream)
        raise


async def _store(log: Log, items: Iterable[BackupItem]) -> None:
    writer = _Writer(log)
    for item in items:
        match item:
            case list():
                for event in item:
                    await writer.skip_to(event.seq - 1)
                    await writer.add(event.subject, event.data)
            case BlobCopy():
                await log.blobs.put(item.label.owner, item.data, item.label.lenders)
            case BackupTrailer():
                await writer.finish(item)


class _Writer:
    """Stores events so that each gets the sequence that it had."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._jetstream = log.client.jetstream(timeout=STORING_SECONDS)
        self._seq = self._gaps = 0
        self._stand_in = encode(
            Envelope(time=datetime.now(UTC), origin=Origin(cause="restore"), after=None, event=Erased())
        )

    async def skip_to(self, seq: int) -> None:
        while self._seq < seq:
            await self.add(GAP, self._stand_in)

    async def add(self, subject: str, data: bytes) -> None:
        """Stores the next event. A connection keeps its order, so one right receipt vouches for all before it."""
        self._seq += 1
        # A backup can hold stand-ins itself: an upgraded server finds again those that NATS 2.9 purged.
        self._gaps += subject == GAP
        if self._seq % EVENTS_IN_FLIGHT:
            await self._log.client.publish(subject, data)
        elif (await self._jetstream.publish(subject, data)).seq != self._seq:
            raise _not_stored()

    async def finish(self, end: BackupTrailer) -> None:
        """Waits until all is stored, removes the stand-ins, and checks the count."""
        await self.skip_to(end.last_seq)
        await self._log.client.flush(STORING_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(STORING_SECONDS):
                while await self._log.head() < end.last_seq:
                    await asyncio.sleep(0.02)
        if self._gaps:
            await self._jetstream.purge_stream(subjects.STREAM, subject=GAP)
        state = (await self._jetstream.stream_info(subjects.STREAM)).state
        if (state.messages, state.last_seq) != (end.last_seq - self._gaps, end.last_seq):
            raise _not_stored()


def _not_stored() -> ClawbusError:
    return ClawbusError(tr("The broker did not store the log as it was given. Check that its disk has room."))
