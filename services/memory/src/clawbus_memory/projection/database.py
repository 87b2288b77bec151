"""The DuckDB file that holds the projection. Every call blocks, and only one may run at a time."""

import json
import shutil
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import duckdb
from pydantic_core import to_json

from clawbus_memory.projection.rows import Batch, Position, Row

SCHEMA = files("clawbus_memory.projection").joinpath("schema.sql").read_text(encoding="utf-8")
SCHEMA_DIGEST = sha256(SCHEMA.encode()).hexdigest()

# Left alone, DuckDB takes every core and most of the memory from the turns that run beside it.
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "threads": 1,
    "memory_limit": "256MB",
    "checkpoint_threshold": "8MB",
    "autoinstall_known_extensions": False,
}

# Rows come as one JSON text. Arrow would load 30 MB of libraries, and a statement a row is 100 times slower.
ARRIVED = "WITH arrived AS MATERIALIZED (SELECT unnest(from_json_strict(?, ?), recursive := true)) "
ADD_SESSIONS = """
    INSERT INTO sessions
    SELECT seq, subject, key, agent_id, audience, time, parent, forked_at, rerun
    FROM arrived ANTI JOIN sessions USING (subject)
    QUALIFY seq = min(seq) OVER (PARTITION BY subject)
    ORDER BY seq
"""
ADD_MESSAGES = """
    INSERT INTO messages BY NAME
    SELECT * FROM arrived
    WHERE role <> 'user' OR seq IN (
        SELECT min(seq)
        FROM arrived ANTI JOIN (FROM messages WHERE role = 'user') USING (subject, id)
        WHERE role = 'user'
        GROUP BY subject, id
    )
    ORDER BY seq
"""
ADD_USAGE = """
    INSERT INTO usage BY NAME
    SELECT arrived.*, agent_id
    FROM arrived LEFT JOIN sessions ON sessions.subject = arrived.subject AND first_seq < seq
    ORDER BY seq
"""
# Until they are erased, the calls' own events give the same rows.
ADD_KEPT_USAGE = "INSERT INTO usage BY NAME SELECT * FROM arrived ANTI JOIN usage USING (seq) ORDER BY seq"


class UnusableDatabase(Exception):
    """The file is of no use as it is, though the log can make it again."""


class Database:
    """Opens the file on first use, and appends rows together with the position that they reach."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / "sessions.duckdb"
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._types: dict[str, str] = {}

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        if self._connection is None:
            is_new = not self.file.exists()
            if is_new:
                # A write-ahead log left behind would be replayed into the new file.
                self.discard()
                self.file.parent.mkdir(parents=True)
            self._connection = duckdb.connect(self.file, config=SETTINGS)
            if is_new:
                self._connection.execute(SCHEMA)
                self._connection.execute("INSERT INTO position VALUES (?, 0, '')", [SCHEMA_DIGEST])
        return self._connection

    def position(self) -> Position:
        """Returns how far the log is projected. Raises `UnusableDatabase` if the file must be rebuilt."""
        if self._connection is not None and not self.file.exists():
            raise UnusableDatabase("it was deleted")
        # `fetchone` would leave a transaction open, which stops checkpoints, so new rows would stay in memory.
        saved = self.connection.execute("SELECT schema_digest, seq, mark FROM position").fetchall()
        if not saved or saved[0][0] != SCHEMA_DIGEST:
            raise UnusableDatabase("another release of Clawbus made it")
        return Position(*saved[0][1:])

    def append(self, batch: Batch) -> None:
        """Stores a batch's rows and its position in one transaction."""
        if batch.last is None:
            return
        position = Position.at(batch.last)
        # Closing the cursor rolls back whatever was not committed.
        with self.connection.cursor() as cursor:
            cursor.begin()
            for statement, rows in (
                (ADD_SESSIONS, batch.sessions),
                (ADD_MESSAGES, batch.messages),
                (ADD_USAGE, batch.usage),
                (ADD_KEPT_USAGE, batch.kept_usage),
                ("INSERT INTO spending BY NAME FROM arrived", batch.spending),
                ("INSERT INTO events BY NAME FROM arrived", batch.outlines),
                ("INSERT INTO tool_arguments BY NAME FROM arrived", batch.tool_arguments),
            ):
                if rows:
                    cursor.execute(ARRIVED + statement, [to_json(rows).decode(), self._shape_of(rows[0])])
            cursor.execute("UPDATE position SET seq = ?, mark = ?", [position.seq, position.mark])
            cursor.commit()

    def _shape_of(self, row: Row) -> str:
        """Returns the types of a row's columns, as JSON. A column has the same type in every table."""
        if not self._types:
            listed = "SELECT column_name, data_type FROM duckdb_columns() WHERE NOT internal"
            self._types = dict(self.connection.execute(listed).fetchall())
        return json.dumps([{name: self._types[name] for name in row}])

    def copy_to(self, target: Path) -> None:
        """Writes a complete copy of the file."""
        self.connection.execute("CHECKPOINT")
        # Opening the file a second time would drop this process's lock on it.
        self.close()
        target.parent.mkdir(mode=0o700, exist_ok=True)
        shutil.copyfile(self.file, target)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(duckdb.Error):
                connection.close()

    def discard(self) -> None:
        self.close()
        with suppress(FileNotFoundError):
            shutil.rmtree(self.file.parent)
