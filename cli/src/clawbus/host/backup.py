"""Backs up a home, whether or not its gateway is running."""

from contextlib import suppress
from pathlib import Path

from clawbus.host.offline_log import GatewayRunning, offline_log
from clawbus_common.bus.connection import open_log, outside_url
from clawbus_common.config.live import LiveConfig
from clawbus_common.history.backup.writing import BackupResult, write_backup
from clawbus_common.home.paths import Home

BROKER_TIMEOUT_SECONDS = 15


async def back_up(home: Home, file: Path) -> BackupResult:
    """Writes the backup. If no gateway runs, it starts the home's broker for as long as that takes."""

    config = LiveConfig(home)
    outside = outside_url(config)
    if not outside:
        with suppress(GatewayRunning):
            async with offline_log(config) as log:
                return await write_backup(config, log, file)
    async with open_log(config, "cli", patience=0 if outside else BROKER_TIMEOUT_SECONDS) as log:
        return await write_backup(config, log, file)
