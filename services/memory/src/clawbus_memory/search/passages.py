"""Turns scored lines into results: neighbours are joined, and of two that conflict the newer leads."""

import re
from dataclasses import dataclass

from clawbus_common.config.memory_search import USUAL_RESULTS
from clawbus_common.contracts.search import Found
from clawbus_memory.search.documents import Piece
from clawbus_memory.search.query import Query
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
    score: float
    best: Piece
    pieces: list[Piece]

    def take(self, piece: Piece) -> bool:
        """Adds a piece if it lies next to these."""
        if piece.document is not self.best.document or piece.date != self.best.date:
            return False
        first, last = self.pieces[0], self.pieces[-1]
        before = piece.position == first.position - 1 and first.line - piece.line <= 2
        after = piece.position == last.position + 1 and piece.line - last.line <= 2
        if (
            not (before or after)
            or sum(len(each.text) + 2 for each in (*self.pieces, piece)) > LONGEST_SNIPPET
        ):
            return False
        self.pieces.insert(0 if before else len(self.pieces), piece)
        return True

    def as_found(self, score: float) -> Found:
        first, snippet = self.pieces[0], self.pieces[0].text
        for earlier, piece in zip(self.pieces, self.pieces[1:], strict=False):
            snippet += ("\n" * (piece.line - earlier.line) or " ") + piece.text
        return Found(
            path=first.document.path,
            start_line=first.line,
            end_line=self.pieces[-1].line,
            score=round(score, 4),
            snippet=snippet,
            date=first.date,
            source=first.document.source,
        )


def passages(query: Query, scored: Scored, most: int, least_score: float) -> tuple[Found, ...]:
    """About `CHARACTERS` of the best lines. Whoever asks for more results than usual gets further lines."""
    chosen: list[Passage] = []
    room = CHARACTERS
    for score, piece in scored:
        if score < least_score or (room < 0 and (most <= USUAL_RESULTS or len(chosen) == most)):
            break
        fits = len(piece.text) <= room
        if not (fits and any(passage.take(piece) for passage in chosen)):
            if len(chosen) == max(most, LEADING_RESULTS):
                break
            chosen.append(Passage(score, piece, [piece]))
        room -= len(piece.text)
    # A note that takes another's place takes its score too, so scores still fall along the list.
    scores = [passage.score for passage in chosen]
    ordered = _newer_first(query, chosen[:LEADING_RESULTS]) + chosen[LEADING_RESULTS:]
    return tuple(passage.as_found(score) for passage, score in zip(ordered[:most], scores, strict=False))


def _newer_first(query: Query, leading: list[Passage]) -> list[Passage]:
    ordered: list[Passage] = []
    for passage in leading:
        outdated = (at for at, older in enumerate(ordered) if _outdates(query, passage, older))
        ordered.insert(next(outdated, len(ordered)), passage)
    return ordered


def _outdates(query: Query, newer: Passage, older: Passage) -> bool:
    """Whether both seem to answer the same question. A newer note on something else gains nothing."""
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
