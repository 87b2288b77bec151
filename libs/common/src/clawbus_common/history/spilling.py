"""Temporary room on disk, so that reading a long log takes bounded memory."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterable

from clawbus_common.events.codec import Event

SPILL_EVERY = 1000


def scratch_database(table: str) -> sqlite3.Connection:
    """Opens a temporary database with one table.

    SQLite gives its file no name, so nothing of it outlasts the connection.
    """
    database = sqlite3.connect("", check_same_thread=False)
    database.execute(f"CREATE TABLE {table}")
    return database


class SpillingEvents(dict[int, Event | None]):
    """Events by their sequence, and None for an unknown one. Those not in use wait on disk."""

    _disk: sqlite3.Connection | None = None
    _kept = 0

    def spill(self, but: Iterable[int]) -> None:
        """Moves events to disk, except for these, once enough have gathered."""
        if len(self) < self._kept + SPILL_EVERY:
            return
        if self._disk is None:
            self._disk = scratch_database("events (seq INTEGER PRIMARY KEY, event BLOB)")
            weakref.finalize(self, self._disk.close)
        rows = ((seq, pickle.dumps(self.pop(seq))) for seq in sorted(self.keys() - set(but)))
        self._disk.executemany("INSERT OR IGNORE INTO events VALUES (?, ?)", rows)
        self._kept = len(self)

    def __missing__(self, seq: int) -> Event | None:
        row = self._disk and self._disk.execute("SELECT event FROM events WHERE seq = ?", (seq,)).fetchone()
        return self.setdefault(seq, pickle.loads(row[0])) if row else None
