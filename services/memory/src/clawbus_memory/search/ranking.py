"""Scores lines for a question, from 0 to 1. It is pure."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import groupby
from operator import attrgetter

from clawbus_memory.search.documents import Chunk
from clawbus_memory.search.query import SearchQuery
from clawbus_memory.search.terms import is_lone_character

Scored = Iterator[tuple[float, Chunk]]
"""The best first, and lazily, since a search reads only the first few of a thousand."""

# A line is understood with those around it: an answer seldom repeats its question's words.
# By the step from a line to its neighbour: the part of its terms, and of its score, that it passes on.
NEIGHBOUR_SHARES = {1: (0.7, 0.15), -1: (0.4, 0.35), 2: (0.35, 0.3), -2: (0.25, 0.1)}
DOCUMENT_SHARE = 0.2
SEED_LINES = 120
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
    query: SearchQuery, matching: Iterable[Chunk], cosines: Mapping[Chunk, float], vector_share: float
) -> Scored:
    """Scores the candidates and their neighbours.

    The best line's score says how well it fits, and the others' are in proportion.
    """
    share = vector_share if cosines else 0
    # Ties go by the text, so that the order does not depend on how the lines were found.
    chunks = sorted({*matching, *cosines}, key=attrgetter("key"))
    terms = {chunk: _term_scores(query, chunk) for chunk in chunks}
    meanings = _meaning_scores(cosines, share)
    own = _blend(terms, meanings, share)
    seeds = _best_first(own)[:SEED_LINES]
    if not seeds:
        return iter(())
    neighbours = cache(_neighbours)
    blended = _blend(
        _with_neighbours_terms(terms, {chunk: neighbours(chunk) for chunk in seeds}), meanings, share
    )

    scores = defaultdict(float, blended)
    by_score = _best_first(blended)
    of_document = {chunk.document: blended[chunk] for chunk in reversed(by_score)}
    for chunk in by_score[: 2 * SEED_LINES]:
        for step, near in neighbours(chunk):
            scores[near] += NEIGHBOUR_SHARES[step][1] * blended[chunk]

    is_named = cache(
        lambda label: bool(label and re.search(rf"(?<![a-z]){re.escape(label)}(?![a-z])", query.text))
    )
    closeness = cache(query.period.closeness if query.period else lambda _: 0.0)
    # "Sounds great!" is like much, and tells nothing.
    substance = cache(lambda size: min(size / query.usual_size, 2) ** SUBSTANCE)
    best = blended[by_score[0]]
    for chunk, score in scores.items():
        score += DOCUMENT_SHARE * of_document[chunk.document]
        if timely := closeness(chunk.date):
            score = (score + NAMED_PERIOD_BASE * timely * best) * (1 + NAMED_PERIOD_GAIN * timely)
        if is_named(chunk.label):
            score *= 1 + NAMED_SPEAKER_GAIN
        scores[chunk] = score * substance(chunk.size)

    # Context never outranks the best of the lines that it is context to.
    ceiling = 0.95 * max(scores[chunk] for chunk in seeds[:5])
    scores.update({chunk: ceiling for chunk, score in scores.items() if score > ceiling and chunk not in own})
    # Nor does a run of look-alikes, which all boost each other, bury the line that is best by itself.
    last_leading = heapq.nlargest(LEADING_LINES, scores.values())[-1]
    if scores[seeds[0]] < last_leading:
        scores[seeds[0]] = 1.001 * last_leading
    scale = max(_fit(query, chunk, cosines) for chunk in seeds[:10]) / max(scores.values())
    return ((scale * score, chunk) for score, chunk in _in_order(scores))


def clearly_fitting(query: SearchQuery, matching: Iterable[Chunk], cosines: Mapping[Chunk, float]) -> Scored:
    """Keeps only the lines that clearly fit, each judged by itself. Recall uses this in place of `rank`."""
    fitting = {}
    for chunk in {*matching, *cosines}:
        held = [term for term in query.weights if f" {term} " in chunk.terms]
        covered, cosine = _coverage(query, chunk), cosines.get(chunk, 0)
        words = sum(not is_lone_character(term) for term in held)
        # One sign must be strong, or there must be two.
        is_clear = cosine >= CLEAR_COSINE or (words and covered >= CLEAR_COVERAGE)
        is_confirmed = (words and cosine >= FAIR_COSINE) or (words >= 2 and covered >= FAIR_COVERAGE)
        if (is_clear or is_confirmed) and not chunk.text.startswith("#"):
            fitting[chunk] = min(1, max(covered, cosine))
    return _in_order(fitting)


def _best_first(scores: Mapping[Chunk, float]) -> list[Chunk]:
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _in_order(scores: Mapping[Chunk, float]) -> Scored:
    def newer_first(chunk: Chunk) -> tuple[int, str, int]:
        return -chunk.date.toordinal(), chunk.document.path, chunk.position

    for _, tied in groupby(_best_first(scores), lambda chunk: round(scores[chunk], 9)):
        for chunk in sorted(tied, key=newer_first):
            yield scores[chunk], chunk


def _term_scores(query: SearchQuery, chunk: Chunk) -> dict[str, float]:
    """Returns a chunk's BM25 score for each term.

    It uses the statistics of all collections searched, since the scores of several tables cannot be compared.
    """
    damping = BM25_SATURATION * (1 - BM25_LENGTH + BM25_LENGTH * chunk.size / query.usual_size)
    return {
        term: weight * count / (count + damping)
        for term, weight in query.known
        if (count := chunk.terms.count(term))
    }


def _with_neighbours_terms(
    terms: Mapping[Chunk, dict[str, float]], seeds: Mapping[Chunk, list[tuple[int, Chunk]]]
) -> dict[Chunk, dict[str, float]]:
    widened = dict(terms)
    for chunk, neighbours in seeds.items():
        for step, near in neighbours if terms[chunk] else ():
            held = widened[near] = dict(widened.get(near, ()))
            part = NEIGHBOUR_SHARES[step][0]
            for term, score in terms[chunk].items():
                if part * score > held.get(term, 0):
                    held[term] = part * score
    return widened


def _meaning_scores(cosines: Mapping[Chunk, float], share: float) -> dict[Chunk, float]:
    # Models differ in what they give unrelated texts, and the worst of several candidates shows it.
    floor = max(min(cosines.values()) if len(set(cosines.values())) > 2 else 0, UNRELATED_COSINE)
    best = max(cosines.values(), default=0)
    # The best of some poor likenesses must not outrank an exact word.
    span, share = max(best - floor, 0.01), share * _likeness(best)
    return {
        chunk: share * ((cosine - floor) / span) ** STEEPNESS
        for chunk, cosine in cosines.items()
        if cosine > floor
    }


def _blend(
    terms: Mapping[Chunk, dict[str, float]], meanings: Mapping[Chunk, float], share: float
) -> dict[Chunk, float]:
    words = list(map(sum, map(dict.values, terms.values())))
    per_word = (1 - share) * KEYWORD_GAIN / (max(words, default=0) or 1)
    return {
        chunk: score
        for chunk, bm25 in zip(terms, words, strict=True)
        if (score := per_word * bm25 + meanings.get(chunk, 0))
    }


def _neighbours(chunk: Chunk) -> list[tuple[int, Chunk]]:
    chunks, at = chunk.document.chunks, chunk.position
    return [
        (step, near)
        for step in NEIGHBOUR_SHARES
        if 0 <= at + step < len(chunks)
        and (near := chunks[at + step]).date == chunk.date
        and abs(near.line - chunk.line) <= abs(step) + 1
    ]


def _coverage(query: SearchQuery, chunk: Chunk) -> float:
    return sum(weight for term, weight in query.known if term in chunk.terms) / (
        sum(query.weights.values()) or 1
    )


def _fit(query: SearchQuery, chunk: Chunk, cosines: Mapping[Chunk, float]) -> float:
    return max(min(1, _coverage(query, chunk) / CLEAR_COVERAGE), _likeness(cosines.get(chunk, 0)))


def _likeness(cosine: float) -> float:
    return min(1, max(0, (cosine - UNRELATED_COSINE) / (CLEAR_COSINE - UNRELATED_COSINE)))
