"""Opens OpenClaw's SQLite files without changing them or their folder."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path


@contextmanager
def open_database(file: Path) -> Iterator[sqlite3.Connection]:
    """Opens a database for reading.

    Rows are `sqlite3.Row`s. Raises `OSError`, or `sqlite3.Error` at the first query of a damaged file.
    """
    with ExitStack() as stack:
        wal = file.with_name(f"{file.name}-wal")
        if wal.is_file() and wal.stat().st_size:
            # Even a read-only connection writes an index beside a WAL file, so it gets a copy.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="clawbus-import-")))
            for original in (file, wal):
                shutil.copyfile(original, folder / original.name)
            address = (folder / file.name).as_uri()
        else:
            address = f"{file.resolve(strict=True).as_uri()}?immutable=1"
        connection = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda data: data.decode(errors="replace")
        yield connection


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())
