"""Fetches the lines that are worth ranking."""

import asyncio
import heapq
from collections.abc import Callable
from typing import TYPE_CHECKING

from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import Piece, give_way
from clawbus_memory.search.query import Query
from clawbus_memory.search.tables import KeyedTable

if TYPE_CHECKING:
    from clawbus_memory.search.embedders import Vectors

RAREST_TERMS = 12
FEW_LINES = 1500


async def by_keyword(collection: DocumentCollection, query: Query, limit: int) -> list[Piece]:
    terms = sorted(
        (term for term in query.weights if term in collection.counts), key=collection.counts.__getitem__
    )
    if not (terms := terms[:RAREST_TERMS]):
        return []
    indexed = None
    if collection.terms.is_indexed:
        indexed = await _ask(collection, collection.terms, lambda: collection.terms.matching(terms, limit))
    # What the index lacks is read through, so keywords never wait for it, nor fail with it.
    rest = collection.holding(collection.holders if indexed is None else collection.unstored)
    weights = [(f" {term} ", query.weights[term]) for term in terms]
    if len(rest) <= FEW_LINES:
        best = _read_through(rest, weights, limit)
    else:
        best = await asyncio.to_thread(_read_through, rest, weights, limit)
    return collection.holding(indexed or ()) + best


async def by_meaning(
    collection: DocumentCollection, model: str, vector: "Vectors", limit: int
) -> dict[Piece, float]:
    table = collection.vectors_of(model)
    cosines = (
        await _ask(collection, table, lambda: table.nearest(vector, limit)) if table.keys else None
    ) or {}
    return {piece: cosines[piece.key] for piece in collection.holding(cosines)}


async def _ask(
    collection: DocumentCollection, table: KeyedTable, search: Callable[[], dict[int, float]]
) -> dict[int, float] | None:
    changes = table.changes
    try:
        return await asyncio.to_thread(search)
    except Exception as error:  # LanceDB has no exceptions of its own.
        # A table that was being compacted or written anew is not damaged.
        if table.changes == changes and changes % 2 == 0:
            table.failure = error
            collection.touch()
        return None


def _read_through(pieces: list[Piece], weights: list[tuple[str, float]], limit: int) -> list[Piece]:
    scores: dict[Piece, float] = {}
    for term, weight in weights:
        for start in range(0, len(pieces), FEW_LINES):
            if start:
                give_way(0)
            for piece in [piece for piece in pieces[start : start + FEW_LINES] if term in piece.terms]:
                scores[piece] = scores.get(piece, 0) + weight
    return heapq.nlargest(limit, scores, key=scores.__getitem__)
