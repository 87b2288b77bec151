"""A set of documents that is always seen as a whole, with tables of its own.

A search names the collections that its audience may see, so nothing else is ever a candidate, nor sways a score.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_memory.search.documents import Chunk, Document
from clawbus_memory.search.tables import KeyedTable, TermTable, VectorTable


class DocumentCollection:
    """Documents with the same readers, held in memory with the statistics that ranking needs."""

    def __init__(self, store: Path, name: str, audience: Audience, changed: asyncio.Event) -> None:
        self.folder = store / subjects.token(name)
        self.audience = audience
        self.documents: dict[str, Document] = {}
        self.chunks_by_key: dict[int, list[Chunk]] = {}
        """The chunks that have each key."""
        self.counts: Counter[str] = Counter()
        self.chunks = 0
        self.size = 0
        self.unstored: set[int] = set()
        """Keys that the term table may lack."""
        self.revision = 0
        self.stored_revision = 0
        self.terms = TermTable(self.folder / "terms")
        self.vectors: dict[str, VectorTable] = {}
        self._changed = changed

    @property
    def tables(self) -> list[KeyedTable]:
        return [self.terms, *self.vectors.values()]

    def vectors_of(self, model: str) -> VectorTable:
        if model not in self.vectors:
            self.vectors[model] = VectorTable(self.folder / f"vectors-{subjects.token(model)}")
        return self.vectors[model]

    def extend(self, document: Document, chunks: Sequence[Chunk], counts: Mapping[str, int]) -> None:
        """Adds chunks to a document, which may be new. `counts` is `count_terms(chunks)`."""
        self.documents[document.path] = document
        document.chunks += chunks
        for chunk in chunks:
            self.chunks_by_key.setdefault(chunk.key, []).append(chunk)
            if chunk.key not in self.terms.keys:
                self.unstored.add(chunk.key)
        self.counts.update(counts)
        self._resize(chunks, 1)

    def remove(self, document: Document, counts: Mapping[str, int]) -> None:
        """Removes a document. `counts` is `count_terms(document.chunks)`."""
        del self.documents[document.path]
        for key in {chunk.key for chunk in document.chunks}:
            self.chunks_by_key[key] = [
                chunk for chunk in self.chunks_by_key[key] if chunk.document is not document
            ]
            if not self.chunks_by_key[key]:
                del self.chunks_by_key[key]
                self.unstored.discard(key)
        for term, count in counts.items():
            self.counts[term] -= count
            if not self.counts[term]:
                del self.counts[term]
        self._resize(document.chunks, -1)

    def chunks_with(self, keys: Iterable[int]) -> list[Chunk]:
        """Returns the chunks that have these keys. Of a line that is often repeated, the last ten."""
        return [chunk for key in keys for chunk in self.chunks_by_key.get(key, [])[-10:]]

    def touch(self) -> None:
        """Marks the collection as changed, so that its tables are synced."""
        self.revision += 1
        self._changed.set()

    def _resize(self, chunks: Sequence[Chunk], sign: int) -> None:
        self.chunks += sign * len(chunks)
        self.size += sign * sum(chunk.size for chunk in chunks)
        self.touch()
