"""Checks a backup, builds the home in a folder of its own, and moves that into place."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from clawbus.host.offline_log import offline_log
from clawbus.restore.reading import check, read
from clawbus.restore.refilling import refill
from clawbus.restore.unpacking import adapt_config, remove, unpack
from clawbus_common.bus.high_water_mark import HighWaterMark
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.source import ConfigError
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.history.backup.layout import STAGING, BackupHeader, BackupTrailer
from clawbus_common.home import durable
from clawbus_common.home.disk import disk_space
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

HOLD_NO_DATA = frozenset({"run", "logs", "lost+found", ".DS_Store", STAGING})


async def restore_home(file: Path, home: Home, *, own_broker: bool) -> tuple[BackupHeader, BackupTrailer]:
    """Restores a backup into an empty home, and returns its header and trailer. A failure leaves the home empty."""
    _check_empty(home, file)
    room = disk_space(home.root).free
    header, end = check(file, room)
    with _staging(home) as staging:
        with closing(read(file, room)) as items:
            unpack(items, header, staging.root, home)
        staging.run.mkdir(mode=0o700)
        # Compose has already given its broker this home's token.
        token = home.bus_token_file.read_text() if home.bus_token_file.exists() else header.bus_token
        if token:
            durable.write(staging.bus_token_file, token)
        try:
            adapt_config(header, staging, home, own_broker=own_broker)
            config = LiveConfig(staging)
        except ConfigError as error:
            raise ClawbusError(
                tr(
                    "Nothing was restored. If a variable is missing, export it and restore again.\n{error}",
                    error=error,
                )
            ) from None
        try:
            # One sync at the end does for a million events.
            async with offline_log(config, syncs=False) as log:
                with closing(read(file, room)) as items:
                    await refill(log, header, items)
        except BUS_ERRORS as error:
            raise ClawbusError(
                tr("Nothing was restored. The broker said: {error}.", error=cause_of(error))
            ) from None
        _check_empty(home, file)
        durable.sync_file_systems([staging.root])
        _move_in(staging, home)
    durable.sync_file_systems([home.root])
    return header, end


def _check_empty(home: Home, file: Path) -> None:
    entries = home.root.iterdir() if home.root.exists() else ()
    if names := sorted(entry.name for entry in entries if entry.name not in HOLD_NO_DATA and entry != file):
        raise ClawbusError(
            tr(
                "{home} is not empty: it holds {names}. Nothing was restored. Move it aside, or "
                "set CLAWBUS_HOME to a new folder.",
                home=home.root,
                names=", ".join(names[:5]),
            )
        )


@contextmanager
def _staging(home: Home) -> Iterator[Home]:
    """Makes the folder in which the home is built. It is inside the home, which may be a mount point. A restore
    that is killed leaves only this.
    """
    is_new = not home.root.exists()
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    staging, lock = home.root / STAGING, os.open(home.root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClawbusError(tr("Another restore into {home} is running.", home=home.root)) from None
        remove(staging)
        staging.mkdir(mode=0o700)
        try:
            yield Home(staging)
        finally:
            remove(staging)
            if is_new and not any(home.root.iterdir()):
                home.root.rmdir()
    finally:
        os.close(lock)


def _move_in(staging: Home, home: Home) -> None:
    with suppress(PermissionError):
        home.root.chmod(0o700)
    home.run.mkdir(mode=0o700, exist_ok=True)
    HighWaterMark(home).clear()
    if staging.bus_token_file.exists():
        staging.bus_token_file.replace(home.bus_token_file)
    for entry in sorted(staging.root.iterdir(), key=lambda path: path == staging.config_file):
        if entry != staging.run and not os.path.lexists(home.root / entry.name):
            entry.rename(home.root / entry.name)
