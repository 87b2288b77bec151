"""What search works on: a note or a conversation, cut into lines."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from hashlib import blake2b

from clawbus_memory.search.terms import terms_of

LONGEST_PIECE = 600
LINES_AT_A_STRETCH = 16
SENTENCE_END = re.compile(r".*(?:[。！？；]|[.!?;] )|.*[\s，、]", re.DOTALL)
LABEL = re.compile(r"[-*\s]*([^\W\d][\w .'-]{0,30}?)\**(?::\**\s|：)")


@dataclass(slots=True, eq=False)
class Piece:
    """A line, or a part of a long one."""

    document: "Document"
    position: int
    line: int
    text: str
    date: date
    key: int
    """Comes from the text alone, so a line that moves is not indexed or embedded again."""
    terms: str
    """Each has a space on both sides."""
    size: int
    label: str
    """Who speaks, or what the line is about, where it begins as in `Name: `."""
    imported: bool = False


@dataclass(slots=True, eq=False)
class Document:
    path: str
    source: str | None = None
    pieces: list[Piece] = field(default_factory=list)
    prompt_lines: int = 0
    """How many of its lines every prompt holds anyway."""

    def cut(self, lines: Iterable[tuple[int, str, date]]) -> list[Piece]:
        """The pieces that these numbered lines would add."""
        pieces: list[Piece] = []
        for line, whole, day in lines:
            named = LABEL.match(whole)
            label = named[1].casefold() if named else ""
            for text in _parts(whole):
                if terms := terms_of(text, keep_common=True):
                    key = int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1
                    position, spaced = len(self.pieces) + len(pieces), f" {'  '.join(terms)} "
                    pieces.append(Piece(self, position, line, text, day, key, spaced, len(terms), label))
                    give_way(len(pieces))
        return pieces


def count_terms(pieces: Iterable[Piece]) -> Counter[str]:
    """How many pieces hold each term."""
    counts: Counter[str] = Counter()
    for number, piece in enumerate(pieces, 1):
        counts.update(set(piece.terms.split()))
        give_way(number)
    return counts


def give_way(done: int) -> None:
    """A busy thread would otherwise keep the interpreter for 5 ms at each step of a turn beside it."""
    if done % LINES_AT_A_STRETCH == 0:
        time.sleep(1e-5)


def _parts(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > LONGEST_PIECE:
        ending = SENTENCE_END.match(line, start + LONGEST_PIECE // 3, start + LONGEST_PIECE)
        end = ending.end() if ending else start + LONGEST_PIECE
        yield line[start:end].strip()
        start = end
    yield line[start:].rstrip()
