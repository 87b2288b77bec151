"""Scores lines for a question, from 0 to 1. It is pure."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import groupby
from operator import attrgetter

from clawbus_memory.search.documents import Piece
from clawbus_memory.search.query import Query
from clawbus_memory.search.terms import is_lone_character

Scored = Iterator[tuple[float, Piece]]
"""The best first, and lazily, since a search reads only the first few of a thousand."""

# A line is understood with those around it: an answer seldom repeats its question's words.
# By the step from a line to its neighbour: the part of its terms, and of its score, that it lends.
LENT = {1: (0.7, 0.15), -1: (0.4, 0.35), 2: (0.35, 0.3), -2: (0.25, 0.1)}
LENT_BY_DOCUMENT = 0.2
LENDERS = 120
LEADING_LINES = 5
# Many lines come close to the best cosine and few to the best BM25, which would otherwise be drowned.
KEYWORD_GAIN = 2.0
STEEPNESS = 1.3
NAMED_SPEAKER_GAIN = 0.6
NAMED_PERIOD_GAIN = 1.2
NAMED_PERIOD_BASE = 0.3
SUBSTANCE = 0.2
BM25_SATURATION = 1.2
BM25_LENGTH = 0.3

UNRELATED_COSINE = 0.15
CLEAR_COSINE = 0.6
CLEAR_COVERAGE = 0.5
FAIR_COSINE = 0.45
FAIR_COVERAGE = 0.25


def rank(
    query: Query, matching: Iterable[Piece], cosines: Mapping[Piece, float], vector_share: float
) -> Scored:
    """The best line's score says how well it fits, and the others' are in proportion."""
    share = vector_share if cosines else 0
    # Ties go by the text, so that the order does not depend on how the lines were found.
    pieces = sorted({*matching, *cosines}, key=attrgetter("key"))
    terms = {piece: _term_scores(query, piece) for piece in pieces}
    meanings = _meaning_scores(cosines, share)
    own = _blend(terms, meanings, share)
    lenders = _best_first(own)[:LENDERS]
    if not lenders:
        return iter(())
    neighbours = cache(_neighbours)
    blended = _blend(
        _with_neighbours_terms(terms, {piece: neighbours(piece) for piece in lenders}), meanings, share
    )

    scores = defaultdict(float, blended)
    by_score = _best_first(blended)
    of_document = {piece.document: blended[piece] for piece in reversed(by_score)}
    for piece in by_score[: 2 * LENDERS]:
        for step, near in neighbours(piece):
            scores[near] += LENT[step][1] * blended[piece]

    is_named = cache(
        lambda label: bool(label and re.search(rf"(?<![a-z]){re.escape(label)}(?![a-z])", query.text))
    )
    closeness = cache(query.period.closeness if query.period else lambda _: 0.0)
    # "Sounds great!" is like much, and tells nothing.
    substance = cache(lambda size: min(size / query.usual_size, 2) ** SUBSTANCE)
    best = blended[by_score[0]]
    for piece, score in scores.items():
        score += LENT_BY_DOCUMENT * of_document[piece.document]
        if timely := closeness(piece.date):
            score = (score + NAMED_PERIOD_BASE * timely * best) * (1 + NAMED_PERIOD_GAIN * timely)
        if is_named(piece.label):
            score *= 1 + NAMED_SPEAKER_GAIN
        scores[piece] = score * substance(piece.size)

    # Context never outranks the best of the lines that it is context to.
    ceiling = 0.95 * max(scores[piece] for piece in lenders[:5])
    scores.update({piece: ceiling for piece, score in scores.items() if score > ceiling and piece not in own})
    # Nor does a run of look-alikes, which all lend to each other, bury the line that is best by itself.
    last_leading = heapq.nlargest(LEADING_LINES, scores.values())[-1]
    if scores[lenders[0]] < last_leading:
        scores[lenders[0]] = 1.001 * last_leading
    scale = max(_fit(query, piece, cosines) for piece in lenders[:10]) / max(scores.values())
    return ((scale * score, piece) for score, piece in _in_order(scores))


def clearly_fitting(query: Query, matching: Iterable[Piece], cosines: Mapping[Piece, float]) -> Scored:
    """Each line on its own merits, whatever else there is."""
    fitting = {}
    for piece in {*matching, *cosines}:
        held = [term for term in query.weights if f" {term} " in piece.terms]
        covered, cosine = _coverage(query, piece), cosines.get(piece, 0)
        words = sum(not is_lone_character(term) for term in held)
        # One sign must be strong, or there must be two.
        is_clear = cosine >= CLEAR_COSINE or (words and covered >= CLEAR_COVERAGE)
        is_confirmed = (words and cosine >= FAIR_COSINE) or (words >= 2 and covered >= FAIR_COVERAGE)
        if (is_clear or is_confirmed) and not piece.text.startswith("#"):
            fitting[piece] = min(1, max(covered, cosine))
    return _in_order(fitting)


def _best_first(scores: Mapping[Piece, float]) -> list[Piece]:
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _in_order(scores: Mapping[Piece, float]) -> Scored:
    def newer_first(piece: Piece) -> tuple[int, str, int]:
        return -piece.date.toordinal(), piece.document.path, piece.position

    for _, tied in groupby(_best_first(scores), lambda piece: round(scores[piece], 9)):
        for piece in sorted(tied, key=newer_first):
            yield scores[piece], piece


def _term_scores(query: Query, piece: Piece) -> dict[str, float]:
    """BM25, with the statistics of the shelves searched: those of several tables cannot be compared."""
    damping = BM25_SATURATION * (1 - BM25_LENGTH + BM25_LENGTH * piece.size / query.usual_size)
    return {
        term: weight * count / (count + damping)
        for term, weight in query.known
        if (count := piece.terms.count(term))
    }


def _with_neighbours_terms(
    terms: Mapping[Piece, dict[str, float]], lenders: Mapping[Piece, list[tuple[int, Piece]]]
) -> dict[Piece, dict[str, float]]:
    widened = dict(terms)
    for piece, neighbours in lenders.items():
        for step, near in neighbours if terms[piece] else ():
            held = widened[near] = dict(widened.get(near, ()))
            part = LENT[step][0]
            for term, score in terms[piece].items():
                if part * score > held.get(term, 0):
                    held[term] = part * score
    return widened


def _meaning_scores(cosines: Mapping[Piece, float], share: float) -> dict[Piece, float]:
    # Models differ in what they give unrelated texts, and the worst of several candidates shows it.
    floor = max(min(cosines.values()) if len(set(cosines.values())) > 2 else 0, UNRELATED_COSINE)
    best = max(cosines.values(), default=0)
    # The best of some poor likenesses must not outrank an exact word.
    span, share = max(best - floor, 0.01), share * _likeness(best)
    return {
        piece: share * ((cosine - floor) / span) ** STEEPNESS
        for piece, cosine in cosines.items()
        if cosine > floor
    }


def _blend(
    terms: Mapping[Piece, dict[str, float]], meanings: Mapping[Piece, float], share: float
) -> dict[Piece, float]:
    words = list(map(sum, map(dict.values, terms.values())))
    per_word = (1 - share) * KEYWORD_GAIN / (max(words, default=0) or 1)
    return {
        piece: score
        for piece, bm25 in zip(terms, words, strict=True)
        if (score := per_word * bm25 + meanings.get(piece, 0))
    }


def _neighbours(piece: Piece) -> list[tuple[int, Piece]]:
    pieces, at = piece.document.pieces, piece.position
    return [
        (step, near)
        for step in LENT
        if 0 <= at + step < len(pieces)
        and (near := pieces[at + step]).date == piece.date
        and abs(near.line - piece.line) <= abs(step) + 1
    ]


def _coverage(query: Query, piece: Piece) -> float:
    return sum(weight for term, weight in query.known if term in piece.terms) / (
        sum(query.weights.values()) or 1
    )


def _fit(query: Query, piece: Piece, cosines: Mapping[Piece, float]) -> float:
    return max(min(1, _coverage(query, piece) / CLEAR_COVERAGE), _likeness(cosines.get(piece, 0)))


def _likeness(cosine: float) -> float:
    return min(1, max(0, (cosine - UNRELATED_COSINE) / (CLEAR_COSINE - UNRELATED_COSINE)))
