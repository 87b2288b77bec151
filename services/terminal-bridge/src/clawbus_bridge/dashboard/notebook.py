"""An agent's notes as the owner reads and edits them, with what it shares. These calls block."""

import codecs
import os
import re
import stat
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from clawbus_common.access import audiences
from clawbus_common.access.audiences import NOTE_SUFFIXES
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER
from clawbus_common.home.files import FileRefused, Folders
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

LARGEST_EDITED_NOTE = 1024 * 1024
LINE_END = re.compile(r"(\r\n|\r|\n)")


@dataclass(frozen=True)
class NoteListing:
    """A note in the list. `place` is the folder or the single file under which it is shown."""

    path: str
    place: str
    changed_at: datetime


@dataclass(frozen=True)
class Note:
    text: str
    """With no BOM, and with `\\n` for every line ending."""
    version: str


class ChangedMeanwhile(ClawbusError):
    """The note is no longer the version that the edit was made from."""

    def __init__(self, path: str, current: Note | None) -> None:
        super().__init__(
            tr("{path} was changed meanwhile. Nothing was saved.", path=path)
            if current
            else tr("{path} was deleted meanwhile. Nothing was saved.", path=path)
        )
        self.current = current


class Notebook:
    """Lists, reads and saves one agent's notes."""

    def __init__(self, config: Config, home: Home, agent: Agent) -> None:
        self._folders = audiences.folders_for(config, home, agent, OWNER)
        self.locations = {place.name: place.path for place in audiences.note_locations(self._folders)}
        # Its writer reaches it as a plain folder.
        self.locations.setdefault(audiences.SHARED, audiences.shared_folder(config, home))

    def entries(self) -> list[NoteListing]:
        found = []
        for place, start in self.locations.items():
            for file, status in _markdown_under(start):
                path = Path(place, file.relative_to(start)).as_posix()
                if path.isprintable() and self._location_of(path) == place:
                    found.append(NoteListing(path, place, datetime.fromtimestamp(status.st_mtime, UTC)))
        return found

    def read(self, path: str) -> Note:
        return _note(path, self._access_to(path).read(path, LARGEST_EDITED_NOTE + 1))

    def save(self, path: str, text: str, version: str | None) -> Note:
        """Saves a note unless it has changed since `version` was read. A new note has the version `None`."""
        saved = _note(path, text.encode(errors="surrogatepass"))

        def change(file: BinaryIO | None) -> bytes:
            nonlocal saved
            old = file.read(LARGEST_EDITED_NOTE + 1) if file else b""
            current = _note(path, old) if file else None
            if (current and current.version) != version:
                raise ChangedMeanwhile(path, current)
            data = in_the_form_of(old, saved.text)
            saved = _note(path, data)
            return data

        folders = self._access_to(path)
        self._folders.workspace.mkdir(parents=True, exist_ok=True)
        folders.update(path, change)
        return saved

    def _location_of(self, path: str) -> str | None:
        return max(
            (name for name in self.locations if Path(path).is_relative_to(name)), key=len, default=None
        )

    def _access_to(self, path: str) -> Folders:
        """Returns access to only the note's own folder, so a planted symlink cannot borrow the owner's rights."""
        place = self._location_of(path)
        is_plain = path.isprintable() and all(part and part[0] != "." for part in path.split("/"))
        if not (place and is_plain and path.lower().endswith(NOTE_SUFFIXES)):
            folders = ", ".join(f"{name}/" for name in self.locations if not name.endswith(NOTE_SUFFIXES))
            raise FileRefused(
                tr(
                    "{path!r} is not a note. A note is MEMORY.md, or a .md file in {folders}.",
                    path=path[:200],
                    folders=folders,
                )
            )
        mounts = tuple(replace(each, access="write") for each in self._folders.mounts if each.name == place)
        way = Folders(Path(os.devnull), mounts=mounts) if mounts else Folders(self._folders.workspace)
        try:
            way.locate(path, writing=True)
        except FileRefused:
            raise FileRefused(
                tr("{path} is behind a symlink that leads out of its folder.", path=path)
            ) from None
        return way


def in_the_form_of(old: bytes, text: str) -> bytes:
    """Encodes a text with the old file's BOM and each surviving line's ending. New lines get the commonest."""
    parts = LINE_END.split(old.decode("utf-8-sig"))
    endings: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, ending in zip(parts[::2], parts[1::2], strict=False):
        endings[line].append(ending)
    usual = Counter(parts[1::2] or ["\n"]).most_common(1)[0][0]
    *whole, rest = text.split("\n")
    lines: list[str] = []
    for line in whole:
        ended = line + (endings[line].popleft() if endings[line] else usual)
        # After a lone CR, an empty line's LF would read as the second half of one ending.
        lines.append("\r\n" if ended == "\n" and lines and lines[-1].endswith("\r") else ended)
    return (codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b"") + ("".join(lines) + rest).encode()


def _note(path: str, data: bytes) -> Note:
    if len(data) > LARGEST_EDITED_NOTE:
        raise FileRefused(tr("{path} is larger than 1 MiB, the limit for editing here. Split it.", path=path))
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return Note(LINE_END.sub("\n", data.decode("utf-8-sig")), sha256(data).hexdigest())
    raise FileRefused(tr("{path} is not UTF-8 text. Save it as UTF-8.", path=path))


def _markdown_under(start: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yields the notes under a folder. It leaves out what is hidden, and enters no symlink."""
    waiting = [start] if start.parent.resolve() == start.parent else []
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                waiting += (each for each in path.iterdir() if not each.name.startswith("."))
            elif path.name.lower().endswith(NOTE_SUFFIXES):
                yield path, status
