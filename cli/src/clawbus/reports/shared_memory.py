"""Reads the history of shared memory from the log."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from clawbus.output import note
from clawbus_common.access.audiences import SHARED, shared_folder
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.memory import NOTE_CHANGES, Nothing
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.shared_memory import SharedMemoryChanged
from clawbus_common.text.i18n import tr


async def shared_memory_changes(config: LiveConfig, log: Log, path: str) -> list[dict[str, Any]]:
    """Lists the changes at or under `path`, the oldest first, as `memory history --json` prints them."""
    wanted = Path(path)
    for prefix in (shared_folder(config.current, config.home), Path(SHARED)):
        with suppress(ValueError):
            wanted = wanted.relative_to(prefix)
            break
    try:
        await NOTE_CHANGES.call(log, Nothing())
    except ClawbusError as error:
        note(tr("The latest changes may be missing. {error}", error=error))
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
        if isinstance(event := record.event, SharedMemoryChanged) and Path(event.path).is_relative_to(wanted)
    ]
