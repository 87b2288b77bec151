"""What a question says: its terms, how much each tells, and the time that it names."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.terms import is_lone_character, terms_of

MOST_TERMS = 48
LONE_CHARACTER_WEIGHT = 0.4

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
DAY, YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?:,? *(?P<year>\d{4}))"
TIMES = (
    r"(?P<year>\d{4})[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?\b",
    r"(?:(?P<year>\d{4}) ?年 ?)?(?P<month>\d\d?) ?月(?: ?(?P<day>\d\d?) ?[日号])?",
    rf"\b{DAY} (?:of )?{MONTH}{YEAR}?",
    rf"\b{MONTH} {DAY}{YEAR}?",
    rf"\b{MONTH}{YEAR}",
    rf"\b(?:in|of|during|last) {MONTH}",
)


@dataclass(frozen=True)
class Period:
    """A month or a day that a question names."""

    year: int | None
    month: int
    day: int | None

    def closeness(self, written: date) -> float:
        """Returns 1 for a date within the period, and less over the days after it, when people write of it."""
        first = date(self.year or written.year, self.month, 1)
        since = (written - first).days - (self.day or 1) + 1
        after = since - (0 if self.day else 30)
        return math.pow(0.5, -since / 2 if since < 0 else max(after, 0) / 7)


@dataclass(frozen=True)
class SearchQuery:
    """A question with its terms weighted for the collections that are searched."""

    text: str
    weights: dict[str, float]
    """The rarer a term is on the collections searched, the more it weighs."""
    known: tuple[tuple[str, float], ...]
    """Those that occur there, spaced as in `Chunk.terms`."""
    usual_size: float
    period: Period | None


def parse_query(text: str, collections: Sequence[DocumentCollection], *, unasked: bool) -> SearchQuery:
    """Finds a question's terms, their weights and the time that it names."""
    terms = terms_of(text) or ([] if unasked else terms_of(text, keep_common=True))
    total = sum(collection.chunks for collection in collections)
    counts = {
        term: sum(collection.counts[term] for collection in collections) for term in dict.fromkeys(terms)
    }
    # A few notes tell little of which words are common, so they count as a part of a larger set.
    weights = {
        term: math.log((total + 20) / (count + 0.5))
        * (LONE_CHARACTER_WEIGHT if is_lone_character(term) else 1)
        for term, count in counts.items()
    }
    kept = sorted(weights, key=lambda term: (not counts[term], -weights[term]))[:MOST_TERMS]
    return SearchQuery(
        text.casefold(),
        {term: weights[term] for term in kept},
        tuple((f" {term} ", weights[term]) for term in kept if counts[term]),
        sum(collection.size for collection in collections) / total if total else 1,
        _period(text.casefold()),
    )


def _period(text: str) -> Period | None:
    for pattern in TIMES:
        if match := re.search(pattern, text):
            parts = match.groupdict()
            month = (
                int(parts["month"]) if parts["month"].isdecimal() else MONTHS.index(parts["month"][:3]) + 1
            )
            if 1 <= month <= 12:
                return Period(int(parts.get("year") or 0) or None, month, int(parts.get("day") or 0) or None)
    return None
