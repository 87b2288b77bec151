"""Fetches the lines that are worth ranking."""

import asyncio
import heapq
from collections.abc import Callable
from typing import TYPE_CHECKING

from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import Chunk, yield_to_other_threads
from clawbus_memory.search.query import SearchQuery
from clawbus_memory.search.tables import KeyedTable

if TYPE_CHECKING:
    from clawbus_memory.search.embedders import Vectors

RAREST_TERMS = 12
FEW_LINES = 1500


async def by_keyword(collection: DocumentCollection, query: SearchQuery, limit: int) -> list[Chunk]:
    """Returns the chunks that best match the query's rarest terms."""
    terms = sorted(
        (term for term in query.weights if term in collection.counts), key=collection.counts.__getitem__
    )
    if not (terms := terms[:RAREST_TERMS]):
        return []
    indexed = None
    if collection.terms.is_indexed:
        indexed = await _ask(collection, collection.terms, lambda: collection.terms.matching(terms, limit))
    # What the index lacks is read through, so keywords never wait for it, nor fail with it.
    rest = collection.chunks_with(collection.chunks_by_key if indexed is None else collection.unstored)
    weights = [(f" {term} ", query.weights[term]) for term in terms]
    if len(rest) <= FEW_LINES:
        best = _scan_chunks(rest, weights, limit)
    else:
        best = await asyncio.to_thread(_scan_chunks, rest, weights, limit)
    return collection.chunks_with(indexed or ()) + best


async def by_vector(
    collection: DocumentCollection, model: str, vector: "Vectors", limit: int
) -> dict[Chunk, float]:
    """Returns the chunks nearest to a vector, with their cosines."""
    table = collection.vectors_of(model)
    cosines = (
        await _ask(collection, table, lambda: table.nearest(vector, limit)) if table.keys else None
    ) or {}
    return {chunk: cosines[chunk.key] for chunk in collection.chunks_with(cosines)}


async def _ask(
    collection: DocumentCollection, table: KeyedTable, search: Callable[[], dict[int, float]]
) -> dict[int, float] | None:
    """Runs a search on a table. If it fails, returns None and has the table rebuilt."""
    changes = table.changes
    try:
        return await asyncio.to_thread(search)
    except Exception as error:  # LanceDB has no exceptions of its own.
        # A table that was being compacted or rewritten is not damaged.
        if table.changes == changes and changes % 2 == 0:
            table.failure = error
            collection.touch()
        return None


def _scan_chunks(chunks: list[Chunk], weights: list[tuple[str, float]], limit: int) -> list[Chunk]:
    scores: dict[Chunk, float] = {}
    for term, weight in weights:
        for start in range(0, len(chunks), FEW_LINES):
            if start:
                yield_to_other_threads(0)
            for chunk in [chunk for chunk in chunks[start : start + FEW_LINES] if term in chunk.terms]:
                scores[chunk] = scores.get(chunk, 0) + weight
    return heapq.nlargest(limit, scores, key=scores.__getitem__)
