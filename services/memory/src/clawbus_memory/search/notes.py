"""Keeps a shelf level with Markdown files.

It compares their stamps rather than wait for notifications, which bind mounts and network disks do not send.
"""

import asyncio
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from pathlib import Path

from clawbus_common.access import audiences
from clawbus_common.access.audiences import NOTE_SUFFIXES, NotePlace
from clawbus_common.home.files import FileRefused, Folders
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import Document, Piece, count_terms, give_way

LARGEST_NOTE = 8 * 1024 * 1024
IN_EVERY_PROMPT = ("memory.md", "user.md")
CHARACTERS_IN_PROMPT = 15_000
QUICK_SCAN_SECONDS = 0.001
STALEST_SECONDS = 1.5

LEADING_COMMENT = re.compile(r"\A\s*<!--.*?-->", re.DOTALL)
DAY = r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)"
DATED_LINE = re.compile(rf"^[\W_]*{DAY}|[(（\[]{DAY}日?[)）\]]\W*$")

Stamp = tuple[int, int, int, int]


@dataclass(frozen=True)
class Area:
    """Places that the same readers see."""

    root: Path
    places: tuple[NotePlace, ...]
    others: frozenset[str] = frozenset()
    """Names under these places that belong to another area."""

    def read(self, path: str) -> bytes:
        # With no other folder in reach, a symlink cannot bring one reader's private note to the rest.
        return Folders(Path(os.devnull), readable=(self.root,)).read(path, LARGEST_NOTE + 1)


def areas_of(folders: Folders, shared: Path | None) -> list[Area]:
    """`shared` is set for its writer, whose workspace holds it: it is still indexed once for all agents."""
    places = audiences.note_places(folders)
    own = tuple(place for place in places if place.name in audiences.OWN_NOTES)
    apart = [place for place in places if place not in own]
    if shared and shared == folders.workspace / audiences.SHARED:
        apart = list(dict.fromkeys([NotePlace(audiences.SHARED, shared), *apart]))
    others = frozenset(place.name for place in apart if place.name.partition("/")[0] in audiences.OWN_NOTES)
    return [Area(folders.workspace, own, others), *(Area(place.path, (place,)) for place in apart)]


class Notes:
    def __init__(self, area: Area, collection: DocumentCollection) -> None:
        self.area = area
        self.collection = collection
        self.skipped: dict[str, str] = {}
        self.is_level = False
        """Whether the shelf has been filled."""
        self._seen: dict[str, tuple[str, Stamp]] = {}
        self.reading_since = float("-inf")
        self._level_at = float("-inf")
        self._scan_seconds = float("inf")
        self._reading: asyncio.Task[None] | None = None

    def refresh(self, zone: tzinfo, *, surely: bool = False) -> "asyncio.Task[None] | None":
        """Returns what to wait for, unless the shelf is known to be fresh."""
        is_small = self._scan_seconds < QUICK_SCAN_SECONDS
        if not (surely or is_small) and time.monotonic() - self._level_at < STALEST_SECONDS:
            return None
        if self._reading and not self._reading.done():
            return self._reading
        if is_small and self._scan() == self._seen:
            return None
        self.reading_since = time.monotonic()
        self._reading = asyncio.create_task(self._read_changes(zone))
        return self._reading

    async def settle(self, zone: tzinfo) -> None:
        """Returns once the shelf holds all that was saved before the call."""
        for _ in range(2):
            if reading := self.refresh(zone, surely=True):
                await asyncio.shield(reading)

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read_changes(self, zone: tzinfo) -> None:
        found = await asyncio.to_thread(self._scan)
        # What is gone goes last, so that the lines of a renamed file never leave the shelf.
        changed = [
            name for name in (*found, *self._seen.keys() - found) if found.get(name) != self._seen.get(name)
        ]
        for name in changed:
            old, new = self.collection.documents.get(name), Document(name, audiences.summarised_session(name))
            pieces: Sequence[Piece] = ()
            counts: Counter[str] = Counter()
            self.skipped.pop(name, None)
            if name in found:
                try:
                    pieces, counts = await asyncio.to_thread(self._read, new, *found[name], zone)
                except FileRefused as error:
                    self.skipped[name] = str(error)
            if old:
                old_counts = await asyncio.to_thread(count_terms, old.pieces)
                # A summary may have been erased meanwhile.
                if name in self.collection.documents:
                    self.collection.remove(old, old_counts)
            if pieces:
                self.collection.extend(new, pieces, counts)
        self._seen, self.is_level, self._level_at = found, True, self.reading_since
        if changed:
            self.collection.touch()

    def _scan(self) -> dict[str, tuple[str, Stamp]]:
        began = time.thread_time()
        found: dict[str, tuple[str, Stamp]] = {}
        waiting = [(place.name, str(place.path)) for place in reversed(self.area.places)]
        while waiting:
            name, path = waiting.pop()
            with suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode) and name not in self.area.others:
                    children = sorted(os.listdir(path), reverse=True)  # noqa: PTH208 - pathlib is far slower
                    waiting += ((f"{name}/{each}", f"{path}/{each}") for each in children if each[0] != ".")
                elif name.lower().endswith(NOTE_SUFFIXES) or stat.S_ISLNK(status.st_mode):
                    if stat.S_ISLNK(status.st_mode):
                        with suppress(OSError):
                            status = os.stat(path)  # noqa: PTH116
                    stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
                    # On a disk that ignores case, both spellings are one file.
                    if name != "memory.md" or stamp != found.get("MEMORY.md", ("", None))[1]:
                        found[name.encode(errors="replace").decode()] = path, stamp
        self._scan_seconds = time.thread_time() - began
        return found

    def _read(
        self, note: Document, path: str, stamp: Stamp, zone: tzinfo
    ) -> tuple[list[Piece], Counter[str]]:
        if os.path.isdir(path) or not note.path.lower().endswith(NOTE_SUFFIXES):  # noqa: PTH112
            raise FileRefused("It is a symlink to something other than a note.")
        text = _text_of(self.area.read(path))
        if note.path.lower() in IN_EVERY_PROMPT:
            note.prompt_lines = (text + "\n").count("\n", 0, CHARACTERS_IN_PROMPT)
        text = LEADING_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
        saved = datetime.fromtimestamp(stamp[0] / 1e9, zone).date()
        pieces = note.cut(_dated_lines(text, _date(re.search(DAY, note.path)) or saved))
        return pieces, count_terms(pieces)


def _text_of(data: bytes) -> str:
    if len(data) > LARGEST_NOTE:
        raise FileRefused(f"It is larger than {LARGEST_NOTE // 2**20} MiB. Split it.")
    if b"\0" in data:
        raise FileRefused("It is binary, or UTF-16. Save it as UTF-8.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise FileRefused("It is not UTF-8. Save it as UTF-8.") from None


def _dated_lines(text: str, of_file: date) -> Iterator[tuple[int, str, date]]:
    """A line has its own date, or else its heading's, or else the file's."""
    of_section, depth = of_file, 0
    for number, line in enumerate(text.split("\n"), 1):
        give_way(number)
        if level := len(line) - len(line.lstrip("#")):
            if day := _date(re.search(DAY, line)):
                of_section, depth = day, level
            elif level <= depth:
                of_section, depth = of_file, 0
        if line.strip():
            yield number, line, _date(DATED_LINE.search(line)) or of_section


def _date(match: re.Match[str] | None) -> date | None:
    with suppress(ValueError):
        if match:
            return date(*(int(number) for number in match.groups() if number))
    return None
