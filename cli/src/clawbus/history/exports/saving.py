"""Writes an export to its file."""

import os
import shutil
from collections.abc import AsyncIterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from clawbus_common.home import durable


async def save(lines: AsyncIterable[str], out: Path) -> None:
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
