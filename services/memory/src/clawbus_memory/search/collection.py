"""A set of documents that is always seen as a whole, with tables of its own.

A search names the shelves that its audience may see, so nothing else is ever a candidate, nor sways a score.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_memory.search.documents import Document, Piece
from clawbus_memory.search.tables import KeyedTable, TermTable, VectorTable


class DocumentCollection:
    def __init__(self, store: Path, name: str, audience: Audience, changed: asyncio.Event) -> None:
        self.folder = store / subjects.token(name)
        self.audience = audience
        self.documents: dict[str, Document] = {}
        self.holders: dict[int, list[Piece]] = {}
        """The pieces that have each key."""
        self.counts: Counter[str] = Counter()
        self.pieces = 0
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

    def extend(self, document: Document, pieces: Sequence[Piece], counts: Mapping[str, int]) -> None:
        self.documents[document.path] = document
        document.pieces += pieces
        for piece in pieces:
            self.holders.setdefault(piece.key, []).append(piece)
            if piece.key not in self.terms.keys:
                self.unstored.add(piece.key)
        self.counts.update(counts)
        self._resize(pieces, 1)

    def remove(self, document: Document, counts: Mapping[str, int]) -> None:
        del self.documents[document.path]
        for key in {piece.key for piece in document.pieces}:
            self.holders[key] = [piece for piece in self.holders[key] if piece.document is not document]
            if not self.holders[key]:
                del self.holders[key]
                self.unstored.discard(key)
        for term, count in counts.items():
            self.counts[term] -= count
            if not self.counts[term]:
                del self.counts[term]
        self._resize(document.pieces, -1)

    def holding(self, keys: Iterable[int]) -> list[Piece]:
        """Of a line that is repeated very often, the copies added last."""
        return [piece for key in keys for piece in self.holders.get(key, [])[-10:]]

    def touch(self) -> None:
        """Has the tables looked at again."""
        self.revision += 1
        self._changed.set()

    def _resize(self, pieces: Sequence[Piece], sign: int) -> None:
        self.pieces += sign * len(pieces)
        self.size += sign * sum(piece.size for piece in pieces)
        self.touch()
