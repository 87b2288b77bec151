"""Cutting notes into chunks, ranking them and joining them into results."""

import asyncio
from datetime import date

from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.events.base import OWNER
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import LONGEST_CHUNK, Document, count_terms
from clawbus_memory.search.passages import passages
from clawbus_memory.search.query import parse_query
from clawbus_memory.search.ranking import rank

TEXT = st.lists(st.sampled_from([*"杭州的 。?:#", "cat ", "May 5 ", "13月", "x" * 250]), max_size=12).map(
    "".join
)


@given(st.lists(TEXT, max_size=20), TEXT, st.integers(1, 30))
def test_results_quote_their_lines_once_and_in_order_of_score(tmp_path_factory, lines, question, most):
    collection, note = (
        DocumentCollection(tmp_path_factory.getbasetemp(), "notes", OWNER, asyncio.Event()),
        Document("a.md"),
    )
    chunks = note.cut((number, line, date(2026, 1, 1 + number // 8)) for number, line in enumerate(lines, 1))
    collection.extend(note, chunks, count_terms(chunks))
    query = parse_query(question, [collection], unasked=False)
    results = passages(query, rank(query, chunks, {}, 0.7), most, 0)

    scores = [found.score for found in results]
    assert len(results) <= most
    assert scores == sorted(scores, reverse=True) and all(0 <= score <= 1 for score in scores)
    assert bool(results) == bool(query.known)
    if all(len(line) <= LONGEST_CHUNK for line in lines):
        quoted = [number for found in results for number in range(found.start_line, found.end_line + 1)]
        assert len(quoted) == len(set(quoted))
        for found in results:
            original = lines[found.start_line - 1 : found.end_line]
            assert all(
                given in ("", line.rstrip())
                for given, line in zip(found.snippet.split("\n"), original, strict=True)
            )
    collection.remove(note, count_terms(chunks))
    assert not (collection.chunks_by_key or collection.counts or collection.size)
