"""Rows that DuckDB has not checkpointed stay in memory."""

from itertools import islice

from benchmarks.filled_log import records
from clawbus_memory.projection.database import SETTINGS, Database
from clawbus_memory.projection.rows import Batch


def test_following_the_log_leaves_no_rows_in_the_write_ahead_log(tmp_path, monkeypatch):
    monkeypatch.setitem(SETTINGS, "checkpoint_threshold", "10KB")
    database, log = Database(tmp_path / "tables"), records(900, 3)
    for _ in range(3):
        database.position()
        batch = Batch()
        for record in islice(log, 300):
            batch.add(record)
        database.append(batch)
    unwritten = sum(file.stat().st_size for file in (tmp_path / "tables").glob("*.wal"))
    assert (unwritten, database.position().seq) == (0, 900)
    database.close()
