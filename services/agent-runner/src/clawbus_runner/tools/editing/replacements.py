"""Replaces quoted text in a file."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise

from clawbus_runner.tools.editing.text_file import BOM, TextFile, line_numbers, lines_of, loosely
from clawbus_runner.tools.tool import ToolError

MOST_OCCURRENCES = 100_000


@dataclass(frozen=True)
class Replacement:
    name: str
    """What an error calls its old text."""
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True, order=True)
class Span:
    """Text that is to be replaced, between two positions of line and column."""

    start: tuple[int, int]
    end: tuple[int, int]
    new: str


def replaced(data: bytes, replacements: Sequence[Replacement], path: str) -> bytes:
    """Returns a file with all replacements made, or raises `ToolError`.

    Some models quote the file as it was, and others as their earlier replacements leave it. Both work, and where
    both readings are possible they give the same file.
    """
    file = TextFile(data, path)
    with suppress(ToolError):
        spans = (
            sorted(span for each in replacements for span in _spans(file, each)) if replacements[1:] else []
        )
        if spans and all(one.end <= following.start for one, following in pairwise(spans)):
            return _applied(file, spans).encode()
    file = TextFile(data, path)
    for each in replacements:
        _applied(file, _spans(file, each))
    return file.encode()


def _applied(file: TextFile, spans: list[Span]) -> TextFile:
    # Spans that share a line are applied together, since one line may be a whole minified file.
    runs: list[list[Span]] = []
    for span in spans:
        if runs and runs[-1][-1].end[0] == span.start[0]:
            runs[-1].append(span)
        else:
            runs.append([span])
    for run in reversed(runs):
        pieces, column = [], 0
        for span in run:
            pieces += [file.lines[span.start[0]][column : span.start[1]], span.new]
            column = span.end[1]
        first, last = run[0].start[0], run[-1].end[0]
        file.replace(first, last + 1, lines_of("".join(pieces) + file.lines[last][column:]))
    return file


def _spans(file: TextFile, replacement: Replacement) -> list[Span]:
    old, new = lines_of(replacement.old.removeprefix(BOM)), replacement.new.removeprefix(BOM)
    spans = list(_matches(file.lines, old, new, overlapping=not replacement.everywhere))
    if not spans and replacement.old.strip():
        # Spaces at the end of the quote's last line may stand before more text, so they count.
        loose = [*map(loosely, old[:-1]), loosely(old[-1] + ".")[:-1]]
        found = _matches([*map(loosely, file.lines)], loose, new, overlapping=not replacement.everywhere)
        spans = [_changed_part(span, old, file) for span in found]
    if not spans:
        raise ToolError(
            f"Nothing was changed: {replacement.name} was not found in {file.path}. {file.advice(old)}"
        )
    if len(spans) > MOST_OCCURRENCES:
        raise ToolError(f"Nothing was changed: {replacement.name} occurs over {MOST_OCCURRENCES} times.")
    if spans[1:] and not replacement.everywhere:
        raise ToolError(
            f"Nothing was changed: {replacement.name} occurs {len(spans)} times in {file.path}, at "
            f"{line_numbers([span.start[0] for span in spans])}. Quote more, so that it occurs once, "
            "or set replaceAll."
        )
    return spans


def _changed_part(span: Span, old: list[str], file: TextFile) -> Span:
    """Leaves out the lines that were quoted only to mark the place, so that they keep the file's spelling."""
    new, start, end = lines_of(span.new), span.start, span.end
    while old[1:] and new[1:] and old[0] == new[0]:
        old, new, start = old[1:], new[1:], (start[0] + 1, 0)
    while old[1:] and new[1:] and old[-1] == new[-1]:
        old, new, end = old[:-1], new[:-1], (end[0] - 1, len(file.lines[end[0] - 1]))
    return Span(start, end, "\n".join(new))


def _matches(lines: list[str], old: list[str], new: str, *, overlapping: bool) -> Iterator[Span]:
    text, wanted = "\n".join(lines), "\n".join(old)
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def position(offset: int) -> tuple[int, int]:
        line = bisect_right(starts, offset) - 1
        return line, offset - starts[line]

    found = text.find(wanted) if wanted else -1
    for _ in range(MOST_OCCURRENCES + 1):
        if found < 0:
            return
        yield Span(position(found), position(found + len(wanted)), new)
        found = text.find(wanted, found + (1 if overlapping else len(wanted)))
