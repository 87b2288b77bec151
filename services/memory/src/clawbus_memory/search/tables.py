"""The LanceDB tables. Every call blocks, and only one that writes may run at a time."""

import heapq
import os
import shutil
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

from clawbus_common.runtime.footprint import return_memory

WRITES_BETWEEN_COMPACTIONS = 32
# Full files are left alone. With the default, each compaction would write the whole table again.
ROWS_PER_FILE = 8192
KEYS_PER_DELETE = 5000
RESIDUE = "residue"
MEGABYTE = 1024 * 1024


@cache
def _lancedb() -> Any:
    os.environ.setdefault("LANCEDB_LOG", "error")
    import lancedb

    return lancedb


def remove_folder(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


class LanceTable:
    """One table in a folder of its own, which is made with its first rows."""

    indexed_from: ClassVar[int | None] = None
    """Fewer rows than this are quicker to read through than to index."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._table: Any = None
        self._writes = 0

    @property
    def was_deleted(self) -> bool:
        return self._table is not None and not (self.folder / "rows.lance").exists()

    def read(self, *columns: str) -> Any:
        """Opens the table, and returns its rows if it has any."""
        self._table = self._connect().open_table("rows") if self.folder.exists() else None
        return (
            None if self._table is None else self._table.search().select(list(columns)).limit(None).to_arrow()
        )

    def append(self, rows: Any) -> None:
        if self._table is None:
            remove_folder(self.folder)
            self.folder.mkdir(mode=0o700, parents=True)
            self._table = self._connect().create_table("rows", rows)
        else:
            self._table.add(rows)
        self._writes += 1

    def delete(self, condition: str) -> None:
        if self._table is not None:
            # Deleted rows stay in old files and in the index. `scrub` knows by this mark.
            (self.folder / RESIDUE).touch()
            self._table.delete(condition)
            self._writes += 1

    def scrub(self) -> None:
        """Leaves no trace of deleted rows, by writing the others to a new table."""
        if self._table is not None and (self.folder / RESIDUE).exists():
            rows, self._table = self._table.to_arrow(), None
            self.append(rows)

    def optimize(self, *, growing: bool = False) -> None:
        """Merges small files, drops old versions, and brings the index up to date with the rows.

        While many rows are still to come, the index is rebuilt only each time that they have doubled.
        """
        if self._table is None:
            return
        # The count of writes begins again at each start, and the version does not.
        is_due = self._writes >= WRITES_BETWEEN_COMPACTIONS or (
            self._writes and self._table.version % 64 == 0
        )
        if self.indexed_from is not None and (rows := self._table.count_rows()) >= self.indexed_from:
            index = next(iter(self._table.list_indices()), None)
            covered = self._table.index_stats(index.name).num_indexed_rows if index else 0
            if rows > 2 * covered:
                self._build_index(rows)
                return_memory()
            elif rows - covered > self._most_unindexed() and not growing:
                is_due = True
        if is_due:
            self._table.optimize(
                # A search that is under way may still read the version before.
                cleanup_older_than=timedelta(seconds=2),
                compaction_options={"target_rows_per_fragment": ROWS_PER_FILE, "num_threads": 1},
            )
            self._writes = 0
            return_memory()

    def discard(self) -> None:
        self._table = None
        remove_folder(self.folder)

    def _most_unindexed(self) -> int:
        return (self.indexed_from or 0) // 8

    def _build_index(self, rows: int) -> None:
        raise NotImplementedError

    def _connect(self) -> Any:
        # Its own caches, which default to gigabytes and would outlive a table that is rebuilt.
        session = _lancedb().Session(128 * MEGABYTE, 16 * MEGABYTE)
        return _lancedb().connect(self.folder, session=session)


class KeyedTable(LanceTable):
    """A row for each distinct chunk of text. Its keys are its position: what it lacks is still to do."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.keys: set[int] = set()
        self.is_open = False
        self.changes = 0
        """Counts the beginnings and the ends of writes, so it is odd during one."""
        self.failure: Exception | None = None
        """Why a search could not read it."""

    def open(self) -> None:
        rows = self.read("key")
        self.keys = set() if rows is None else set(rows["key"].to_pylist())
        self.is_open = True

    def remove(self, keys: Collection[int]) -> None:
        listed = list(keys)
        for start in range(0, len(listed), KEYS_PER_DELETE):
            self.delete(f"key IN ({','.join(map(str, listed[start : start + KEYS_PER_DELETE]))})")
        self.keys.difference_update(listed)

    def discard(self) -> None:
        self.keys, self.is_open, self.failure = set(), True, None
        super().discard()

    def _add(self, keys: Sequence[int], **columns: Any) -> None:
        import pyarrow

        self.append(pyarrow.table({"key": pyarrow.array(keys, pyarrow.int64()), **columns}))
        self.keys.update(keys)

    def _best(self, query: Any, column: str, limit: int) -> dict[int, float]:
        rows = query.select(["key", column]).limit(limit).to_arrow()
        return dict(zip(rows["key"].to_pylist(), rows[column].to_pylist(), strict=True))


class TermTable(KeyedTable):
    """Each line's terms, with a full-text index."""

    indexed_from: ClassVar[int] = 1000
    _has_index = False

    def add(self, keys: Sequence[int], terms: Sequence[str]) -> None:
        self._add(keys, terms=terms)

    def is_wanted(self, rows: int) -> bool:
        """Says whether so many rows need a table. A small collection has none, and need not load LanceDB."""
        return rows >= self.indexed_from or self.folder.exists()

    @property
    def is_indexed(self) -> bool:
        return self._table is not None and self._has_index

    def optimize(self, *, growing: bool = False) -> None:
        super().optimize(growing=growing)
        self._has_index = self._table is not None and bool(self._table.list_indices())

    def append(self, rows: Any) -> None:
        self._has_index = self.is_indexed
        super().append(rows)

    def matching(self, terms: Sequence[str], limit: int) -> dict[int, float]:
        """Returns the keys with the best BM25 scores."""
        return self._best(self._table.search(" ".join(terms), query_type="fts"), "_score", limit)

    def _build_index(self, rows: int) -> None:
        from lancedb.index import FTS

        # The terms are ready-made: LanceDB's default tokenizer takes a Chinese sentence for one word.
        as_given = FTS(
            base_tokenizer="whitespace",
            max_token_length=None,
            lower_case=False,
            stem=False,
            remove_stop_words=False,
            ascii_folding=False,
            num_workers=1,
        )
        self._table.create_index("terms", config=as_given)


class VectorTable(KeyedTable):
    """Each line's vector from one model. All vectors have length 1."""

    indexed_from = 8000
    rows_per_partition = 4000
    partitions_probed = 8
    longest_tail = 2000
    _tail: "tuple[list[int], Any] | None" = None
    """The rows that the index lacks, while few. LanceDB takes 5 ms to add even one to a search."""

    def open(self) -> None:
        self._tail = None
        super().open()

    def append(self, rows: Any) -> None:
        if self._table is None:
            self._tail = None
        super().append(rows)

    def optimize(self, *, growing: bool = False) -> None:
        super().optimize(growing=growing)
        indices = () if self._table is None else self._table.list_indices()
        if indices and not self._table.index_stats(indices[0].name).num_unindexed_rows:
            self._tail = [], None

    def add(self, keys: Sequence[int], vectors: Any) -> None:
        import numpy
        import pyarrow

        self._add(keys, vector=pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]))
        if self._tail is not None:
            held, earlier = self._tail
            fits = len(held) + len(keys) <= self.longest_tail
            self._tail = (
                ([*held, *keys], numpy.vstack([earlier, vectors]) if held else vectors) if fits else None
            )

    def nearest(self, vector: Any, limit: int) -> dict[int, float]:
        """Returns the keys nearest to a vector, with their cosines."""
        if (table := self._table) is None:
            return {}
        query = table.search(vector).distance_type("l2").nprobes(self.partitions_probed)
        if (tail := self._tail) is not None:
            query = query.fast_search()
        cosines = {key: 1 - squared / 2 for key, squared in self._best(query, "_distance", limit).items()}
        if tail and tail[0]:
            scored = zip(tail[0], (tail[1] @ vector).tolist(), strict=True)
            cosines.update((key, cosine) for key, cosine in scored if key in self.keys)
            return dict(heapq.nlargest(limit, cosines.items(), key=itemgetter(1)))
        return cosines

    def _most_unindexed(self) -> int:
        return 0 if self._tail is None else super()._most_unindexed()

    def _build_index(self, rows: int) -> None:
        from lancedb.index import IvfSq

        partitions = max(1, rows // self.rows_per_partition)
        self._table.create_index("vector", config=IvfSq("l2", partitions, max_iterations=10, sample_rate=64))
