"""Recovers from a log that has lost its latest events, as on a disk that was restored or that did not sync.

The consumers' positions then describe events that are gone. A server that keeps them skips new messages, and one
that moves them back leaves the turn at the cut open for ever. So every consumer starts again from the first event,
which is safe because each handler may run twice.
"""

import asyncio
import fcntl
import logging
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from clawbus_common.bus.consumer import add_restored_consumer
from clawbus_common.bus.high_water_mark import HighWaterMark
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.streams import delete_consumer, durable_consumers
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.maintenance import DAY
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.text.i18n import tr

logger = logging.getLogger(__name__)

ALERT = "lost-tail"
CHECK_SECONDS = 0.5
CHECKS_IN_A_CLUSTER = 10
"""A new leader can answer before it has caught up."""


def note_loss(home: Home) -> None:
    """Makes the next check recover, though the broker may have hidden the signs by then."""
    durable.write(_pending(home), "")


async def recover_if_lost(config: LiveConfig, log: Log, *, offline: bool = False) -> None:
    """Checks the log's end, and recovers if it is lost. Call it before anything is appended.

    `offline` leaves a gap at the end to the next start: a backup keeps it.
    """
    home = config.home
    async with _locked(home):
        if not (_pending(home).exists() or await _is_lost(home, log, offline)):
            return
        note_loss(home)
        head = await log.head()
        logger.error("The log has lost its latest events, and now ends at %d. Going over it again.", head)
        await _rewind_consumers(log, head)
        # A session's snapshot may hold lost events, whose sequences new ones will take.
        await log.blobs.clear_bookmarks()
        HighWaterMark(home).clear()
        await _tell(Alerts(config, log))
        durable.replace(_pending(home), _recovered(home))


async def until_recovered(config: LiveConfig, log: Log, is_ready: Callable[[], bool]) -> None:
    """Returns after any process's recovery, since this one may remember lost events.

    It looks after each reconnection, and once the services are ready: a consumer that they have just made can take
    its position from files that the server did not list.
    """
    known, checked_at = _last_recovery(config.home), (log.client.reconnects, False)
    is_listed = bool(known)
    while _last_recovery(config.home) == known:
        await asyncio.sleep(CHECK_SECONDS)
        if (now := (log.client.reconnects, is_ready())) != checked_at and log.client.is_connected:
            with suppress(*BUS_ERRORS, OSError):
                await recover_if_lost(config, log)
                checked_at = now
        if is_listed and time.time() - known > DAY:
            is_listed = False
            Alerts(config, log).end(ALERT)


async def _is_lost(home: Home, log: Log, offline: bool) -> bool:
    if not await _seems_lost(home, log, offline):
        return False
    for _ in range(CHECKS_IN_A_CLUSTER if log.replicas > 1 else 1):
        await asyncio.sleep(CHECK_SECONDS * (log.replicas > 1))
        if not await _seems_lost(home, log, offline):
            return False
    return True


async def _seems_lost(home: Home, log: Log, offline: bool) -> bool:
    # The head is read last, since it only grows.
    reached = [HighWaterMark(home).read()]
    reached += [consumer.delivered for consumer in await durable_consumers(log)]
    head = await log.head()
    # A server may keep the sequences of what it lost. Erasing never leaves the last one empty.
    return max(reached) > head or (head > 0 and not offline and not await log.holds(head))


async def _rewind_consumers(log: Log, head: int) -> None:
    for each in await durable_consumers(log):
        await delete_consumer(log, each.name)
        await add_restored_consumer(
            log, each.name, each.subject, each.ack_wait, each.at_once, done=0, head=head
        )


async def _tell(alerts: Alerts) -> None:
    alerts.end(ALERT)  # This loss is another one.
    await alerts.tell(
        ALERT,
        tr(
            "The log has lost its latest events, as can happen after a power cut or on a restored disk. "
            "The last messages and answers may be missing from the history, and reminders that were set then may be "
            "gone. Earlier history is kept, and new messages are answered. Send again what still matters."
        ),
    )


@asynccontextmanager
async def _locked(home: Home) -> AsyncIterator[None]:
    """Holds a lock on `run/`, since under Compose five services check at once."""
    home.run.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(home.run, os.O_RDONLY)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.02)
        yield
    finally:
        os.close(folder)


def _last_recovery(home: Home) -> float:
    with suppress(FileNotFoundError):
        return _recovered(home).stat().st_mtime
    return 0


def _pending(home: Home) -> Path:
    return home.run / "log-lost"


def _recovered(home: Home) -> Path:
    return home.run / "log-recovered"
