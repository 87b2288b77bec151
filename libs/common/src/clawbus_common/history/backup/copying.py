"""Puts a home's files into an archive, walking by descriptor so that no symlink is followed. It blocks."""

import errno
import io
import os
import stat
import tarfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, cast

from clawbus_common.history.backup.layout import GONE, HOME, LEFT_OUT, too_deep
from clawbus_common.home.files import DIRECTORY
from clawbus_common.home.workbench import is_disposable
from clawbus_common.text.i18n import tr

TRIES_FOR_A_CHANGING_FILE = 3
REPLACED_MEANWHILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)

Stamp = tuple[int, int, int]


def add_bytes(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    """Adds a member with this content to an archive."""
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = len(data), 0o600, int(time.time())
    archive.addfile(member, io.BytesIO(data))


class FileCopier:
    """Copies a home's files into an archive, and on each later pass only what has changed."""

    def __init__(
        self, archive: tarfile.TarFile, root: Path, outside: Mapping[str, Path], skip: Callable[[Path], bool]
    ) -> None:
        self._archive = archive
        self._root = root
        self._outside = outside
        self._skip = skip
        self._copied: dict[str, Stamp] = {}
        self._present: set[str] = set()
        self.missed: dict[Path, str] = {}
        """What the backup lacks, and why."""

    @property
    def count(self) -> int:
        return len(self._copied)

    def copy_changes(self) -> None:
        """Adds whatever differs from the last call."""
        self._present = set()
        own = {path.name: path for path in self._root.iterdir() if path.name not in LEFT_OUT}
        for place, path in sorted((own | dict(self._outside)).items()):
            self._visit(None, str(path), place, path)
        for place in sorted(self._copied.keys() - self._present):
            add_bytes(self._archive, GONE + place, b"")
            del self._copied[place]

    def _visit(self, folder: int | None, name: str, place: str, path: Path) -> None:
        if is_disposable(place):
            return
        if too_deep(place):
            self.missed[path] = tr("its path is too long")
            return
        try:
            status = os.lstat(name, dir_fd=folder)
            if stat.S_ISDIR(status.st_mode):
                self._folder(os.open(name, DIRECTORY, dir_fd=folder), place, path)
            elif self._copied.get(place) == _stamp(status):
                self._present.add(place)
            elif stat.S_ISLNK(status.st_mode):
                self._put(place, status, tarfile.SYMTYPE, link=os.readlink(name, dir_fd=folder))
                if folder is None and not Path(os.path.realpath(path)).is_relative_to(self._root):
                    self.missed[path] = tr("it is a symlink, and only the link was saved")
            elif stat.S_ISREG(status.st_mode) and not self._skip(path):
                self._file(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), place)
        except PermissionError:
            self.missed[path] = tr("it may not be read")
        except OSError as error:
            if error.errno not in REPLACED_MEANWHILE:
                raise

    def _folder(self, folder: int, place: str, path: Path) -> None:
        try:
            if self._copied.get(place) != _stamp(status := os.fstat(folder)):
                self._put(place, status, tarfile.DIRTYPE)
            self._present.add(place)
            for name in sorted(os.listdir(folder)):
                self._visit(folder, name, f"{place}/{name}", path / name)
        finally:
            os.close(folder)

    def _file(self, descriptor: int, place: str) -> None:
        try:
            for _ in range(TRIES_FOR_A_CHANGING_FILE):
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode) or self._copied.get(place) == _stamp(status):
                    return
                self._put(place, status, tarfile.REGTYPE, cast(IO[bytes], _Padded(descriptor)))
        finally:
            os.close(descriptor)

    def _put(
        self,
        place: str,
        status: os.stat_result,
        kind: bytes,
        content: IO[bytes] | None = None,
        link: str = "",
    ) -> None:
        member = tarfile.TarInfo(HOME + place)
        member.type, member.linkname, member.size = kind, link, status.st_size if content else 0
        member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
        self._archive.addfile(member, content)
        self._copied[place] = _stamp(status)
        self._present.add(place)


class _Padded:
    """Reads a file, padded with zeros.

    A member's size is written before its bytes, and the file may shrink in between.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._at = 0

    def read(self, size: int) -> bytes:
        self._at += size
        return os.pread(self._descriptor, size, self._at - size).ljust(size, b"\0")


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_ctime_ns
