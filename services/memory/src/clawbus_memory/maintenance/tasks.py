"""Runs each periodic task when it is due. They follow the config as it changes."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.maintenance import DAY, period_seconds
from clawbus_common.contracts.memory import ForgetIdleRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.home.disk import disk_space
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.runtime.clocks import JumpWatch
from clawbus_common.text.i18n import tr, translatable
from clawbus_memory.forgetting.forgetter import Forgetter
from clawbus_memory.maintenance.backups import ScheduledBackups

logger = logging.getLogger(__name__)

POLL_SECONDS = 2
RETRY_SECONDS = 60
LONGEST_CLOCK_WAIT_SECONDS = 3600
LOW_DISK = "low-disk"
LOW_DISK_NOTICE = translatable(
    "Disk space is low: {space}. When it is full, no message can be stored or answered. "
    "Make room, or erase old sessions with `clawbus forget --older-than 90d`."
)
RECOVERED = 1.2
"""Times the limit, so that a disk which hovers around it is reported once."""


class MaintenanceTasks:
    """Watches the disk, makes the scheduled backups and erases the sessions that are past retention."""

    def __init__(self, config: LiveConfig, log: Log, forgetter: Forgetter) -> None:
        self._config = config
        self._forgetter = forgetter
        self._alerts = Alerts(config, log)
        self._backups = ScheduledBackups(config, log, self._alerts)
        self._warned_at = self._expired_at = -math.inf
        self._clock, self._retention_seconds = JumpWatch(0), 0.0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self._watch_disk))
            # In turn, since a backup starts again when a session is erased.
            tasks.create_task(_repeat(self._backups.make_if_due, self._expire))

    async def _watch_disk(self) -> None:
        root, limit = self._config.home.root, self._config.current.log.low_disk_bytes
        space = disk_space(root, limit)
        if space.low:
            if time.monotonic() - self._warned_at > DAY:
                self._warned_at = time.monotonic()
                logger.warning("%s", LOW_DISK_NOTICE.format(space=space))
            await self._alerts.tell(LOW_DISK, tr(LOW_DISK_NOTICE, space=space))
        elif space.free >= limit * RECOVERED:
            self._warned_at = -math.inf
            self._alerts.end(LOW_DISK)

    async def _expire(self) -> None:
        if not (retention := self._config.current.log.retention):
            return
        seconds = period_seconds(retention)
        if seconds != self._retention_seconds:
            # Erasing cannot be undone, so the clock must have been steady for a while, also after a start.
            self._clock = JumpWatch(min(seconds / 1000, LONGEST_CLOCK_WAIT_SECONDS), doubts_at_first=True)
            self._retention_seconds = seconds
        now = datetime.now(UTC)
        # Erasing reads the whole log, so sessions are left to gather.
        if not self._clock.believes(now) or time.monotonic() - self._expired_at < min(seconds / 10, DAY):
            return
        since = now - timedelta(seconds=seconds)
        erased = await self._forgetter.forget_idle(ForgetIdleRequest(since=since))
        self._expired_at = time.monotonic()
        if erased.sessions:
            logger.info("Erased %d sessions that were idle for %s.", len(erased.sessions), retention)


async def _repeat(*periodic: Callable[[], Awaitable[None]]) -> None:
    while True:
        pause = POLL_SECONDS
        for task in periodic:
            try:
                await task()
            except Exception as error:
                expected = isinstance(error, (ClawbusError, OSError, *BUS_ERRORS))
                logger.error("Upkeep failed, and will be tried again. %r", error, exc_info=not expected)
                pause = RETRY_SECONDS
        await asyncio.sleep(pause)
