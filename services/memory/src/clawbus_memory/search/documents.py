"""What search works on: a note or a conversation, cut into lines."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from hashlib import blake2b

from clawbus_memory.search.terms import terms_of

LONGEST_CHUNK = 600
LINES_BETWEEN_YIELDS = 16
SENTENCE_END = re.compile(r".*(?:[。！？；]|[.!?;] )|.*[\s，、]", re.DOTALL)
LABEL = re.compile(r"[-*\s]*([^\W\d][\w .'-]{0,30}?)\**(?::\**\s|：)")


@dataclass(slots=True, eq=False)
class Chunk:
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
    """A note or a conversation. `source` is the subject of the session whose text it holds, if any."""

    path: str
    source: str | None = None
    chunks: list[Chunk] = field(default_factory=list)
    prompt_lines: int = 0
    """How many of its lines every prompt holds anyway."""

    def cut(self, lines: Iterable[tuple[int, str, date]]) -> list[Chunk]:
        """Returns the chunks that these numbered lines would add."""
        chunks: list[Chunk] = []
        for line, whole, day in lines:
            named = LABEL.match(whole)
            label = named[1].casefold() if named else ""
            for text in _parts(whole):
                if terms := terms_of(text, keep_common=True):
                    key = int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1
                    position, spaced = len(self.chunks) + len(chunks), f" {'  '.join(terms)} "
                    chunks.append(Chunk(self, position, line, text, day, key, spaced, len(terms), label))
                    yield_to_other_threads(len(chunks))
        return chunks


def count_terms(chunks: Iterable[Chunk]) -> Counter[str]:
    """Counts how many chunks hold each term."""
    counts: Counter[str] = Counter()
    for number, chunk in enumerate(chunks, 1):
        counts.update(set(chunk.terms.split()))
        yield_to_other_threads(number)
    return counts


def yield_to_other_threads(done: int) -> None:
    """Releases the interpreter every few lines.

    A busy thread would otherwise keep it for 5 ms at each step of a turn beside it.
    """
    if done % LINES_BETWEEN_YIELDS == 0:
        time.sleep(1e-5)


def _parts(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > LONGEST_CHUNK:
        ending = SENTENCE_END.match(line, start + LONGEST_CHUNK // 3, start + LONGEST_CHUNK)
        end = ending.end() if ending else start + LONGEST_CHUNK
        yield line[start:end].strip()
        start = end
    yield line[start:].rstrip()
