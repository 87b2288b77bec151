"""Says who is at work in shared memory, so that a change which appears there gets its author.

A runner keeps a file for as long as a call may write. The memory service reads it, and removes it once it
has seen all that the call did. Either may die in between.
"""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from clawbus_common.events.base import Frozen, Origin
from clawbus_common.home.paths import Home


class Writer(Frozen):
    agent_id: str
    session: str
    """Its subject."""
    origin: Origin
    means: Literal["write", "edit", "command"]
    path: str | None = None
    """Within the shared folder. A command may write anywhere."""


@contextmanager
def announced(home: Home, writer: Writer) -> Iterator[None]:
    _folder(home).mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = _folder(home) / secrets.token_hex(8)
    with draft.open("w", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(writer.model_dump_json(), file=file, flush=True)
        draft.rename(draft.with_suffix(".json"))
        yield


def announcements(home: Home) -> Iterator[tuple[Path, Writer, bool]]:
    """Each one's file, and whether its call is still running. The newest comes first."""
    for path in sorted(_folder(home).glob("*.json"), key=lambda path: -path.stat().st_mtime_ns):
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                running = False
            except BlockingIOError:
                running = True
            try:
                writer = Writer.model_validate_json(file.read())
            except ValueError:
                path.unlink()  # Cut short by a power failure.
                continue
        yield path, writer, running


def _folder(home: Home) -> Path:
    return home.run / "shared-writers"
