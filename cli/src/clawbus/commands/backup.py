"""The arguments and output of `clawbus backup` and `clawbus restore`."""

from pathlib import Path
from typing import Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr


def backup(
    file: Annotated[Path, typer.Argument(help="The file to write, or a folder to put a dated one in.")],
    as_json: JsonFlag = False,
) -> None:
    """Save the config, keys, workspaces and log in one private file. The gateway may be running.

    Example: clawbus backup ~/clawbus.tar.gz
    """
    import asyncio
    from datetime import datetime

    from clawbus.host.backup import back_up
    from clawbus_common.home.disk import size_text
    from clawbus_common.home.paths import Home

    file = file.expanduser().resolve()
    if file.is_dir():
        file /= f"clawbus-{datetime.now().astimezone():%Y%m%d-%H%M%S}.tar.gz"
    written = asyncio.run(back_up(Home.from_environment(), file))
    for warning in written.warnings:
        note(tr("Warning: {warning}", warning=warning))
    if as_json:
        print_json(vars(written) | {"file": str(file)})
        return
    print(
        tr(
            "Saved {events} events and {files} files in {file} ({size}).",
            events=written.events,
            files=written.files,
            file=file,
            size=size_text(written.size),
        )
    )
    print(tr("It holds your keys and every conversation, unencrypted. Keep it private."))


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
        raise ClawbusError(tr("There is no file {file}.", file=file))
    header, end = asyncio.run(restore_home(file, home, own_broker=own_broker))
    moved = {old: str(home.root / place) for place, old in header.outside.items()}
    if as_json:
        print_json({"home": str(home.root), "time": header.time, "events": end.events, "moved": moved})
        return
    print(
        tr(
            "Restored {home} as of {time:%Y-%m-%d %H:%M}, with {events} events.",
            home=home.root,
            time=header.time.astimezone(),
            events=end.events,
        )
    )
    for old, new in moved.items():
        print(harmless(tr("{old} lay outside the old home, and is now {new}.", old=old, new=new)))
    print(
        tr("Stop the old gateway, which has the same bots and schedules. Then run `clawbus gateway start`.")
    )
