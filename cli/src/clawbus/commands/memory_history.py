"""`clawbus memory history`."""

from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError

HOW = {
    "write": "by {}",
    "edit": "by {}",
    "command": "by a command of {}",
    "background": "by a background command of {}, or by hand",
    "hand": "by hand",
}


def history(
    path: Annotated[str, typer.Argument(help="Only this file or folder of memory/shared.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Show who changed what in shared memory, the oldest change first."""
    from clawbus.host.attach import with_log
    from clawbus_common.access.audiences import SHARED, shared_folder
    from clawbus_common.bus.log import Log
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.contracts.memory import NOTE_CHANGES, Nothing
    from clawbus_common.events import subjects
    from clawbus_common.events.shared_memory import SharedMemoryChanged

    async def find(config: LiveConfig, log: Log) -> list[dict[str, Any]]:
        wanted = Path(path)
        for prefix in (shared_folder(config.current, config.home), Path(SHARED)):
            with suppress(ValueError):
                wanted = wanted.relative_to(prefix)
                break
        try:
            await NOTE_CHANGES.call(log, Nothing())
        except ClawbusError as error:
            note(f"The latest changes may be missing. {error}")
        return [
            {
                "seq": record.seq,
                "time": record.time.astimezone(config.current.timezone),
                "path": f"{SHARED}/{event.path}",
                "change": event.change,
                "author": event.agent_id or "by hand",
                "means": event.means,
                "diff": event.text,
                "redacted": record.redacted,
            }
            async for record in log.read(subjects.SHARED_MEMORY)
            if isinstance(event := record.event, SharedMemoryChanged)
            and Path(event.path).is_relative_to(wanted)
        ]

    changes = with_log(find)
    if as_json:
        print_json(changes)
        return
    for each in changes:
        how = HOW[each["means"]].format(each["author"])
        heading = f"{each['time']:%Y-%m-%d %H:%M:%S}  {each['path']}  {each['change']} {how}"
        print(harmless(f"{heading}\n{indent(each['diff'], '    ')}\n"))
    if not changes:
        note(f"No change to {path or SHARED} has been recorded.")
