"""Turns scored lines into results: neighbours are joined, and of two that conflict the newer leads."""

import re
from dataclasses import dataclass

from clawbus_common.config.sections.memory_search import USUAL_RESULTS
from clawbus_common.contracts.search import SearchHit
from clawbus_memory.search.documents import Chunk
from clawbus_memory.search.query import SearchQuery
from clawbus_memory.search.ranking import Scored
from clawbus_memory.search.terms import terms_of

CHARACTERS = 4000
LONGEST_SNIPPET = 700
LEADING_RESULTS = 8
A_CHANGE = re.compile(
    r"\b(now|instead|no longer|(?:mov|switch|chang|updat|replac|renam|migrat|reschedul|postpon)ed)\b"
    "|现在|不再|改|换|搬|迁|推迟|更新",
    re.IGNORECASE,
)


@dataclass
class Passage:
    """Neighbouring chunks that make one result."""

    score: float
    best: Chunk
    chunks: list[Chunk]

    def take(self, chunk: Chunk) -> bool:
        """Adds a chunk if it lies next to these."""
        if chunk.document is not self.best.document or chunk.date != self.best.date:
            return False
        first, last = self.chunks[0], self.chunks[-1]
        before = chunk.position == first.position - 1 and first.line - chunk.line <= 2
        after = chunk.position == last.position + 1 and chunk.line - last.line <= 2
        if (
            not (before or after)
            or sum(len(each.text) + 2 for each in (*self.chunks, chunk)) > LONGEST_SNIPPET
        ):
            return False
        self.chunks.insert(0 if before else len(self.chunks), chunk)
        return True

    def as_found(self, score: float) -> SearchHit:
        first, snippet = self.chunks[0], self.chunks[0].text
        for earlier, chunk in zip(self.chunks, self.chunks[1:], strict=False):
            snippet += ("\n" * (chunk.line - earlier.line) or " ") + chunk.text
        return SearchHit(
            path=first.document.path,
            start_line=first.line,
            end_line=self.chunks[-1].line,
            score=round(score, 4),
            snippet=snippet,
            date=first.date,
            source=first.document.source,
        )


def passages(query: SearchQuery, scored: Scored, most: int, least_score: float) -> tuple[SearchHit, ...]:
    """Returns about `CHARACTERS` of the best lines. Whoever asks for more results than usual gets further lines."""
    chosen: list[Passage] = []
    room = CHARACTERS
    for score, chunk in scored:
        if score < least_score or (room < 0 and (most <= USUAL_RESULTS or len(chosen) == most)):
            break
        fits = len(chunk.text) <= room
        if not (fits and any(passage.take(chunk) for passage in chosen)):
            if len(chosen) == max(most, LEADING_RESULTS):
                break
            chosen.append(Passage(score, chunk, [chunk]))
        room -= len(chunk.text)
    # A note that takes another's place takes its score too, so scores still fall along the list.
    scores = [passage.score for passage in chosen]
    ordered = _newer_first(query, chosen[:LEADING_RESULTS]) + chosen[LEADING_RESULTS:]
    return tuple(passage.as_found(score) for passage, score in zip(ordered[:most], scores, strict=False))


def _newer_first(query: SearchQuery, leading: list[Passage]) -> list[Passage]:
    ordered: list[Passage] = []
    for passage in leading:
        outdated = (at for at, older in enumerate(ordered) if _outdates(query, passage, older))
        ordered.insert(next(outdated, len(ordered)), passage)
    return ordered


def _outdates(query: SearchQuery, newer: Passage, older: Passage) -> bool:
    """Says whether a newer passage seems to answer the same question as an older one."""
    if newer.best.date <= older.best.date or newer.score < 0.4 * older.score:
        return False
    new, old = set(terms_of(newer.best.text)), set(terms_of(older.best.text))
    alike = len(new & old) / max(min(len(new), len(old)), 1)
    asked = sum(query.weights.get(term, 0) for term in old)
    if not asked:
        return alike >= 0.4 and newer.score >= 0.8 * older.score
    kept = sum(query.weights.get(term, 0) for term in old & new) / asked
    is_question = newer.best.text.endswith(("?", "？"))
    return not is_question and alike >= 0.25 and kept >= (0.4 if A_CHANGE.search(newer.best.text) else 0.9)
