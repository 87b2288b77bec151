"""Finds the place of each of a patch's hunks in a file, and applies it."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import groupby

from clawbus_runner.tools.editing.patch_format import Hunk
from clawbus_runner.tools.editing.text_file import TextFile, line_numbers, loosely
from clawbus_runner.tools.tool import ToolError

COMPARISONS: tuple[Callable[[str], str], ...] = (str, loosely, lambda line: loosely(line).lstrip())
"""From the strictest. The first that finds anything decides."""


def patched(data: bytes, hunks: Sequence[Hunk], path: str) -> bytes:
    """Returns a file with all hunks applied, or raises `ToolError`. Unchanged lines keep the file's spelling."""
    file, line = TextFile(data, path), 0
    for number, hunk in enumerate(hunks, 1):
        line = _place(file, hunk, line, f"hunk {number} for {path}")
        for is_kept, lines in groupby(hunk.lines, key=lambda each: each[0] == " "):
            run = Hunk(lines=list(lines))
            if not is_kept:
                file.replace(line, line + len(run.marked("-")), run.marked("+"))
            line += len(run.marked(" +"))
    return file.encode()


def _place(file: TextFile, hunk: Hunk, after: int, name: str) -> int:
    """Returns the line at which a hunk starts. One that fits several places is refused, not guessed at."""
    lines, old = file.lines[:-1], hunk.marked(" -")
    anchors = _anchors(file, hunk, after, name)
    if not old and (hunk.at_end or not anchors):
        return len(lines)
    if not old:
        places = [anchor + 1 for anchor in anchors]
    elif anchors:
        places = _next_of_each(anchors, _occurrences(lines, old, anchors[0], at_end=hunk.at_end))
    else:
        # Hunks should come in the file's order, but do not always.
        places = _occurrences(lines, old, after, at_end=hunk.at_end)
        places = places or _occurrences(lines, old, 0, at_end=hunk.at_end)
    if not places and hunk.lines[-1] == (" ", ""):
        # The end of the file, taken for one more empty line.
        hunk.lines.pop()
        return _place(file, hunk, after, name)
    if not places:
        where = " at the end of the file" if hunk.at_end else " below its @@ line" if anchors else ""
        raise ToolError(f"Nothing was changed: the lines of {name} were not found{where}. {file.advice(old)}")
    if places[1:]:
        raise ToolError(
            f"Nothing was changed: {name} fits at {line_numbers(places)}. "
            "Give more unchanged lines, or put a unique line from above it after @@."
        )
    return places[0]


def _anchors(file: TextFile, hunk: Hunk, after: int, name: str) -> list[int]:
    """Returns the lines that the hunk's last anchor may mean."""
    places: list[int] = []
    for anchor in hunk.anchors:
        found = [index for index, line in enumerate(file.lines) if line.strip() == anchor]
        found = found or [index for index, line in enumerate(file.lines) if loosely(anchor) in loosely(line)]
        places = _next_of_each(places, found) if places else [i for i in found if i >= after] or found
        if not places:
            raise ToolError(
                f"Nothing was changed: the @@ line of {name} was not found. {file.advice([anchor])}"
            )
    return places


def _next_of_each(starts: list[int], places: list[int]) -> list[int]:
    indexes = {bisect_left(places, start) for start in starts} - {len(places)}
    return [places[index] for index in sorted(indexes)]


def _occurrences(lines: list[str], wanted: list[str], start: int, *, at_end: bool) -> list[int]:
    last = len(lines) - len(wanted)
    for plain in COMPARISONS:
        have, want = [*map(plain, lines)], [*map(plain, wanted)]
        starts = range(max(start, last) if at_end else start, last + 1)
        if found := [i for i in starts if have[i] == want[0] and have[i : i + len(want)] == want]:
            return found
    return []
