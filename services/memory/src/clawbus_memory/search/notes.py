"""Keeps a document collection up to date with Markdown files.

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
from typing import NamedTuple

from clawbus_common.access import audiences
from clawbus_common.access.audiences import NOTE_SUFFIXES, NoteLocation
from clawbus_common.home.files import FileRefused, Folders
from clawbus_common.home.stamps import Stamp
from clawbus_common.text.i18n import tr
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.documents import Chunk, Document, count_terms, yield_to_other_threads

LARGEST_NOTE = 8 * 1024 * 1024
IN_EVERY_PROMPT = ("memory.md", "user.md")
CHARACTERS_IN_PROMPT = 15_000
QUICK_SCAN_SECONDS = 0.001
STALEST_SECONDS = 1.5

LEADING_COMMENT = re.compile(r"\A\s*<!--.*?-->", re.DOTALL)
DAY = r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)"
DATED_LINE = re.compile(rf"^[\W_]*{DAY}|[(（\[]{DAY}日?[)）\]]\W*$")


class NoteFile(NamedTuple):
    """A note as a scan found it."""

    path: str
    stamp: Stamp
    modified: float
    is_settled: bool


@dataclass(frozen=True)
class NoteArea:
    """Files and folders of notes that the same readers see."""

    root: Path
    locations: tuple[NoteLocation, ...]
    others: frozenset[str] = frozenset()
    """Names under these locations that belong to another area."""

    def read(self, path: str) -> bytes:
        # With no other folder in reach, a symlink cannot bring one reader's private note to the rest.
        return Folders(Path(os.devnull), readable=(self.root,)).read(path, LARGEST_NOTE + 1)


def areas_of(folders: Folders, shared: Path | None) -> list[NoteArea]:
    """Groups an audience's notes by who else reads them.

    `shared` is set for the writer of shared memory, whose workspace holds it: it is still indexed once for all
    agents.
    """
    locations = audiences.note_locations(folders)
    own = tuple(location for location in locations if location.name in audiences.OWN_NOTES)
    apart = [location for location in locations if location not in own]
    if shared and shared == folders.workspace / audiences.SHARED:
        apart = list(dict.fromkeys([NoteLocation(audiences.SHARED, shared), *apart]))
    others = frozenset(
        location.name for location in apart if location.name.partition("/")[0] in audiences.OWN_NOTES
    )
    return [
        NoteArea(folders.workspace, own, others),
        *(NoteArea(location.path, (location,)) for location in apart),
    ]


class NoteIndexer:
    """Reads the notes of one area into a collection."""

    def __init__(self, area: NoteArea, collection: DocumentCollection) -> None:
        self.area = area
        self.collection = collection
        self.skipped: dict[str, str] = {}
        self.is_loaded = False
        """Whether the collection has been filled."""
        self._seen: dict[str, NoteFile] = {}
        self.reading_since = float("-inf")
        self._synced_at = float("-inf")
        self._scan_seconds = float("inf")
        self._reading: asyncio.Task[None] | None = None

    def refresh(self, zone: tzinfo, *, surely: bool = False) -> "asyncio.Task[None] | None":
        """Starts to read what has changed. Returns the task, or None if the collection is known to be fresh."""
        is_small = self._scan_seconds < QUICK_SCAN_SECONDS
        if not (surely or is_small) and time.monotonic() - self._synced_at < STALEST_SECONDS:
            return None
        if self._reading and not self._reading.done():
            return self._reading
        if is_small and not self._changed(self._scan()):
            return None
        self.reading_since = time.monotonic()
        self._reading = asyncio.create_task(self._read_changes(zone))
        return self._reading

    async def settle(self, zone: tzinfo) -> None:
        """Returns once the collection holds all that was saved before the call."""
        for _ in range(2):
            if reading := self.refresh(zone, surely=True):
                await asyncio.shield(reading)

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read_changes(self, zone: tzinfo) -> None:
        found = await asyncio.to_thread(self._scan)
        changed = self._changed(found)
        for name in changed:
            old, new = self.collection.documents.get(name), Document(name, audiences.summarised_session(name))
            chunks: Sequence[Chunk] = ()
            counts: Counter[str] = Counter()
            self.skipped.pop(name, None)
            if name in found:
                try:
                    chunks, counts = await asyncio.to_thread(self._read, new, found[name], zone)
                except FileRefused as error:
                    self.skipped[name] = str(error)
            if old:
                old_counts = await asyncio.to_thread(count_terms, old.chunks)
                # A summary may have been erased meanwhile.
                if name in self.collection.documents:
                    self.collection.remove(old, old_counts)
            if chunks:
                self.collection.extend(new, chunks, counts)
        self._seen, self.is_loaded, self._synced_at = found, True, self.reading_since
        if changed:
            self.collection.touch()

    def _changed(self, found: dict[str, NoteFile]) -> list[str]:
        """Returns the notes that may differ from when they were read."""
        changed = [
            name for name, file in found.items() if file != self._seen.get(name) or not file.is_settled
        ]
        # What is gone goes last, so that the lines of a renamed file never leave the collection.
        return [*changed, *self._seen.keys() - found]

    def _scan(self) -> dict[str, NoteFile]:
        began = time.thread_time()
        found: dict[str, NoteFile] = {}
        waiting = [(location.name, str(location.path)) for location in reversed(self.area.locations)]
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
                    stamp = Stamp.of(status)
                    # On a disk that ignores case, both spellings are one file.
                    if name != "memory.md" or "MEMORY.md" not in found or stamp != found["MEMORY.md"].stamp:
                        file = NoteFile(path, stamp, status.st_mtime, stamp.is_settled())
                        found[name.encode(errors="replace").decode()] = file
        self._scan_seconds = time.thread_time() - began
        return found

    def _read(self, note: Document, file: NoteFile, zone: tzinfo) -> tuple[list[Chunk], Counter[str]]:
        if os.path.isdir(file.path) or not note.path.lower().endswith(NOTE_SUFFIXES):  # noqa: PTH112
            raise FileRefused(tr("It is a symlink to something other than a note."))
        text = _text_of(self.area.read(file.path))
        if note.path.lower() in IN_EVERY_PROMPT:
            note.prompt_lines = (text + "\n").count("\n", 0, CHARACTERS_IN_PROMPT)
        text = LEADING_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
        saved = datetime.fromtimestamp(file.modified, zone).date()
        chunks = note.cut(_dated_lines(text, _date(re.search(DAY, note.path)) or saved))
        return chunks, count_terms(chunks)


def _text_of(data: bytes) -> str:
    if len(data) > LARGEST_NOTE:
        raise FileRefused(tr("It is larger than {size} MiB. Split it.", size=LARGEST_NOTE // 2**20))
    if b"\0" in data:
        raise FileRefused(tr("It is binary, or UTF-16. Save it as UTF-8."))
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise FileRefused(tr("It is not UTF-8. Save it as UTF-8.")) from None


def _dated_lines(text: str, of_file: date) -> Iterator[tuple[int, str, date]]:
    """Yields each line with its number and date: its own date, or else its heading's, or else the file's."""
    of_section, depth = of_file, 0
    for number, line in enumerate(text.split("\n"), 1):
        yield_to_other_threads(number)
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
