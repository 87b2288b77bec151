"""Makes the scheduled backups. Their names say when the last one was made, so there is no other state."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cronsim import CronSim

from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.maintenance import Backup, period_seconds
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.history.backup.layout import SUFFIX
from clawbus_common.history.backup.writing import write_backup
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.runtime.clocks import JumpWatch
from clawbus_common.text.i18n import tr

logger = logging.getLogger(__name__)

BACKUP_FAILED = "backup-failed"
LATEST_RETRY = timedelta(hours=1)
SETTLE_SECONDS = 15


class ScheduledBackups:
    """Makes a backup when the config's schedule says so, and deletes the oldest."""

    def __init__(self, config: LiveConfig, log: Log, alerts: Alerts) -> None:
        self._config = config
        self._log = log
        self._alerts = alerts
        # Homes that share a folder must not delete each other's backups.
        self._prefix = f"scheduled-{subjects.token(str(config.home.root))[:8]}-"
        self._name = f"{self._prefix}%Y%m%dT%H%M%SZ{SUFFIX}"
        self._settings: Backup | None = None
        self._due = self._last_check = datetime.now(UTC)
        self._watch = JumpWatch(SETTLE_SECONDS)

    async def make_if_due(self) -> None:
        """Makes a backup if one is due. The owner is told of a failure once."""
        settings, now = self._config.current.backup, datetime.now(UTC)
        if not (settings.every or settings.cron):
            self._alerts.end(BACKUP_FAILED)
            return
        folder = self._config.home.resolve(settings.folder)
        if not self._watch.believes(now):
            return
        went_back, self._last_check = now < self._last_check, now
        if settings != self._settings or went_back:
            made = [time for time in await asyncio.to_thread(self._made, folder) if time <= now]
            self._settings, self._due = settings, self._after(made[-1], settings) if made else now
        if now < self._due:
            return
        # Until it has worked.
        self._due = min(self._after(now, settings), now + LATEST_RETRY)
        try:
            written = await write_backup(self._config, self._log, folder / now.strftime(self._name))
            await asyncio.to_thread(self._prune, folder, written.file, settings.keep)
        except Exception as error:
            expected = isinstance(error, ClawbusError | OSError)
            logger.error("The scheduled backup failed. %s", error, exc_info=not expected)
            await self._alerts.tell(
                BACKUP_FAILED,
                tr(
                    "The scheduled backup failed. {error} It will be tried again, without another notice.",
                    error=error,
                ),
            )
            return
        self._due = self._after(now, settings)
        self._alerts.end(BACKUP_FAILED)
        logger.info("Backed up to %s.", written.file)
        for warning in written.warnings:
            logger.warning("%s", warning)

    def _after(self, time: datetime, settings: Backup) -> datetime:
        if settings.cron:
            return next(CronSim(settings.cron, time.astimezone(self._config.current.timezone)))
        return time + timedelta(seconds=period_seconds(settings.every))

    def _made(self, folder: Path) -> list[datetime]:
        times = []
        with suppress(OSError):
            for file in folder.iterdir():
                with suppress(ValueError):
                    times.append(datetime.strptime(file.name, self._name).replace(tzinfo=UTC))
        return sorted(times)

    def _prune(self, folder: Path, newest: Path, keep: int) -> None:
        made = [folder / time.strftime(self._name) for time in reversed(self._made(folder))]
        # One that is dated later stays and takes no place: either clock may be the wrong one.
        others = [file for file in made if file.name < newest.name]
        for file in others[keep - 1 :]:
            file.unlink(missing_ok=True)
