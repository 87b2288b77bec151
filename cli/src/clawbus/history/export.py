"""Writes an export to its file."""

import os
import shutil
from collections.abc import AsyncIterable
from datetime import tzinfo
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from clawbus.history import events_file, markdown_export
from clawbus.history.reading import require_session
from clawbus_common.bus.log import Log
from clawbus_common.home import durable
from clawbus_runner.public import openclaw_transcript


async def export_session(log: Log, key: str, form: str, out: Path, zone: tzinfo) -> None:
    """Writes a session to `out` as `events`, `openclaw` or `markdown`."""
    await require_session(log, key)
    if form == "events":
        await _save(events_file.lines(log, key), out)
    elif form == "openclaw":
        await _save(openclaw_transcript(log, key), out)
    else:
        await _save(markdown_export.lines(log, key, zone), out)


async def _save(lines: AsyncIterable[str], out: Path) -> None:
    """Touches `out` only once the whole session has been read. A new file is private, as the log is."""
    with TemporaryFile() as draft:
        async for line in lines:
            draft.write(f"{line}\n".encode(errors="replace"))
        draft.seek(0)
        with open(out, "wb", opener=partial(os.open, mode=0o600)) as file:
            shutil.copyfileobj(draft, file)
    if out.is_file():
        durable.sync(out)
        durable.sync(out.parent)
