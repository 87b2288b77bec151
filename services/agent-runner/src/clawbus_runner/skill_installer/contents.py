"""A skill's files, read into memory and checked before any of them is written."""

import io
import os
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr, translatable
from clawbus_runner.skills.manifest import FILE_NAMES

LARGEST = 50 * 1024 * 1024
MOST_FILES = 2000
TOO_LARGE = translatable("The skill is larger than 50 MB, so it was refused.")
# What other tools leave in a folder, and no part of the skill.
IGNORED_NAMES = {".git", ".clawhub", ".clawdhub", "__pycache__", "__MACOSX", ".DS_Store"}


@dataclass(frozen=True)
class SkillFile:
    """The content of one of a skill's files."""

    data: bytes
    executable: bool


Contents = dict[str, SkillFile]


class SourceFile(NamedTuple):
    """A file in an archive or a folder, which has not been read yet."""

    name: str
    mode: int
    open: Callable[[], IO[bytes]]


def from_zip(data: bytes, path: str | None = None) -> Contents:
    """Reads the one skill in a zip archive, or the one under `path`."""
    try:
        # Many archivers write UTF-8 names without saying so.
        with zipfile.ZipFile(io.BytesIO(data), metadata_encoding="utf-8") as archive:
            entries = [
                SourceFile(_inside(info.filename), info.external_attr >> 16, partial(archive.open, info))
                for info in archive.infolist()
                if not info.filename.endswith(("/", "\\"))
            ]
            # Other methods are unpacked in one piece, whatever size the archive states.
            if {info.compress_type for info in archive.infolist()} - {
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            }:
                raise NotImplementedError(tr("its compression is not the usual one"))
            return _read(entries, path)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise ClawbusError(tr("The skill's archive cannot be unpacked: {error}.", error=error)) from None


def from_folder(folder: Path, path: str | None = None) -> Contents:
    """Reads the one skill in a folder, or the one under `path`."""
    return _read(list(entries_in(folder)), path)


def entries_in(folder: Path, prefix: str = "") -> Iterator[SourceFile]:
    """Yields the files under a folder, following no symlink."""
    with os.scandir(folder) as children:
        for child in children:
            if child.name in IGNORED_NAMES:
                continue
            if child.is_dir(follow_symlinks=False):
                yield from entries_in(Path(child), f"{prefix}{child.name}/")
            else:
                mode = child.stat(follow_symlinks=False).st_mode
                yield SourceFile(prefix + child.name, mode, partial(_open, Path(child)))


def skill_folder(names: Iterable[str], path: str | None) -> PurePosixPath:
    """Finds the one skill's folder among these files, which may be those of a whole repository."""
    wanted = PurePosixPath((path or ".").strip("/"))
    files = (file for file in map(PurePosixPath, names) if not IGNORED_NAMES.intersection(file.parts))
    holders = {file.parent for file in files if file.name in FILE_NAMES}
    matching = {each for each in holders if each.is_relative_to(wanted)}
    matching = matching or {each for each in holders if each.name == str(wanted)}
    outermost = sorted(each for each in matching if not matching.intersection(each.parents))
    if not outermost:
        raise ClawbusError(
            tr("There is no SKILL.md under {path}, so it is not a skill.", path=path)
            if path
            else tr("There is no SKILL.md in it, so it is not a skill.")
        )
    if len(outermost) > 1:
        listed = ", ".join(map(str, outermost[:40]))
        raise ClawbusError(
            tr(
                "It holds {count} skills. Choose one with --path: {listed}",
                count=len(outermost),
                listed=listed,
            )
        )
    return outermost[0]


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _inside(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or not path.parts or path.parts[0].endswith(":"):
        raise ClawbusError(
            tr("The archive names {name!r}, which is outside its folder, so it was refused.", name=name[:200])
        )
    return str(path)


def _read(entries: list[SourceFile], path: str | None) -> Contents:
    folder = skill_folder((entry.name for entry in entries), path)
    contents: Contents = {}
    room = LARGEST
    for entry in entries:
        file = PurePosixPath(entry.name)
        if folder not in file.parents or IGNORED_NAMES.intersection(file.parts):
            continue
        if stat.S_IFMT(entry.mode) not in (0, stat.S_IFREG):
            raise ClawbusError(
                tr("{name!r} is a symlink or a special file, so the skill was refused.", name=entry.name)
            )
        if len(contents) == MOST_FILES:
            raise ClawbusError(
                tr("The skill has more than {most_files} files, so it was refused.", most_files=MOST_FILES)
            )
        with entry.open() as opened:
            data = opened.read(room + 1)
        if (room := room - len(data)) < 0:
            raise ClawbusError(tr(TOO_LARGE))
        # The hub's archives carry no modes, so a script is known by its first line.
        name = unicodedata.normalize("NFC", str(file.relative_to(folder)))
        contents[name] = SkillFile(data, bool(entry.mode & stat.S_IXUSR) or data.startswith(b"#!"))
    return contents
