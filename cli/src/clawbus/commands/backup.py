"""`clawbus backup` and `clawbus restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError

if TYPE_CHECKING:
    from clawbus_common.history.backup.writing import BackupResult

BROKER_PATIENCE_SECONDS = 15


def backup(
    file: Annotated[Path, typer.Argument(help="The file to write, or a folder to put a dated one in.")],
    as_json: JsonFlag = False,
) -> None:
    """Save the config, keys, workspaces and log in one private file. The gateway may be running.

    Example: clawbus backup ~/clawbus.tar.gz
    """
    import asyncio
    from datetime import datetime

    from clawbus_common.home.disk import size_text

    file = file.expanduser().resolve()
    if file.is_dir():
        file /= f"clawbus-{datetime.now().astimezone():%Y%m%d-%H%M%S}.tar.gz"
    written = asyncio.run(_back_up(file))
    for warning in written.warnings:
        note(f"Warning: {warning}")
    if as_json:
        print_json(vars(written) | {"file": str(file)})
        return
    print(f"Saved {written.events} events and {written.files} files in {file} ({size_text(written.size)}).")
    print("It holds your keys and every conversation, unencrypted. Keep it private.")


async def _back_up(file: Path) -> "BackupResult":
    from contextlib import suppress

    from clawbus.host.offline_log import GatewayRunning, offline_log
    from clawbus_common.bus.connection import open_log, outside_url
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.history.backup.writing import write_backup
    from clawbus_common.home.paths import Home

    config = LiveConfig(Home.from_environment())
    outside = outside_url(config)
    if not outside:
        with suppress(GatewayRunning):
            async with offline_log(config) as log:
                return await write_backup(config, log, file)
    async with open_log(config, "cli", patience=0 if outside else BROKER_PATIENCE_SECONDS) as log:
        return await write_backup(config, log, file)


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `clawbus backup` wrote.")],
    own_broker: Annotated[
        bool,
        typer.Option("--own-broker", help="Keep the log in the home, though the config names a bus.url."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Fill an empty home from a backup, which is checked first.

    Example: CLAWBUS_HOME=~/new-home clawbus restore ~/clawbus.tar.gz
    """
    import asyncio

    from clawbus.restore.restore import restore_home
    from clawbus_common.home.paths import Home

    file, home = file.expanduser().resolve(), Home.from_environment()
    if not file.is_file():
        raise ClawbusError(f"There is no file {file}.")
    opening, end = asyncio.run(restore_home(file, home, own_broker=own_broker))
    moved = {old: str(home.root / place) for place, old in opening.outside.items()}
    if as_json:
        print_json({"home": str(home.root), "time": opening.time, "events": end.events, "moved": moved})
        return
    print(f"Restored {home.root} as of {opening.time.astimezone():%Y-%m-%d %H:%M}, with {end.events} events.")
    for old, new in moved.items():
        print(harmless(f"{old} lay outside the old home, and is now {new}."))
    print("Stop the old gateway, which has the same bots and schedules. Then run `clawbus gateway start`.")
