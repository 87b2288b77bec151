"""The one way into folders that agents can write to, where a symlink may have been planted."""

import errno
import fcntl
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from clawbus_common.errors import ClawbusError
from clawbus_common.home import command_paths, durable

DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Always the same, so that the next try clears away what a crash left.
UNFINISHED = ".clawbus-unfinished"


class FileRefused(ClawbusError):
    """A path is outside the allowed folders, or cannot be used. Models read its message, so it is not translated."""


class FileMissing(FileRefused):
    """There is no file at an allowed path."""


class FileOutside(FileRefused):
    """A path lies in none of the folders, so only a grant could open it."""

    def __init__(self, message: str, real: Path) -> None:
        super().__init__(message)
        self.real = real


@dataclass(frozen=True)
class Mount:
    """A folder from elsewhere, which paths reach as if it lay in the workspace."""

    name: str
    folder: Path
    access: Literal["write", "read", "none"]
    rule: str = ""
    """What an agent is told when it is refused."""


@dataclass(frozen=True)
class Folders:
    """What one agent may reach for one audience. All paths are real, with no symlink in them."""

    workspace: Path
    """Writable, and where relative paths start."""
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    mounts: tuple[Mount, ...] = ()
    files: tuple[Path, ...] = ()
    """Single writable files, granted without their folder."""
    home: Path | None = None
    """The folder that the agent's commands have as `~`. It is writable, and not among `roots`."""
    tmp: Path | None = None
    """Likewise, the folder that they have as `/tmp`."""
    unconfined: bool = False
    """Every other path is writable too. Mounts keep their rules."""

    def roots(self, access: Literal["write", "read"]) -> list[Path]:
        """Returns the folders with exactly this access, less any mount that has become a symlink."""
        mounted = (mount.folder for mount in self.mounts if mount.access == access)
        own = (self.workspace, *self.writable) if access == "write" else self.readable
        return [*own, *(folder for folder in mounted if folder.resolve() == folder and folder.is_dir())]

    def meaning(self, path: str) -> Path:
        """Returns the host's absolute path for a path as the agent writes it, with symlinks left as they are."""
        if "\0" in path:
            raise FileRefused("A path cannot hold a NUL character.")
        if path.partition("/")[0] in ("$HOME", "${HOME}"):
            path = f"~/{path.partition('/')[2]}"
        # Unlike pathlib's, these never raise.
        meant = Path(os.path.normpath(self.workspace / os.path.expanduser(path)))  # noqa: PTH111
        for mount in self.mounts:
            if meant.is_relative_to(place := self.workspace / mount.name):
                return mount.folder / meant.relative_to(place)
        if self._is_known(meant):
            return meant
        if path.partition("/")[0] == "~":
            return command_paths.in_home(meant, self.home) if self.home else meant
        return command_paths.in_tmp(meant, self.tmp) if self.tmp else meant

    def _is_known(self, path: Path) -> bool:
        roots = (*self._own, *self.files, *self.readable, *(mount.folder for mount in self.mounts))
        return any(path.is_relative_to(root) for root in roots)

    @property
    def _own(self) -> tuple[Path, ...]:
        return (self.workspace, *self.writable, *filter(None, (self.home, self.tmp)))

    def locate(self, path: str, *, writing: bool) -> tuple[Path, Path]:
        """Returns the allowed folder that holds a path, and the real path. Raises `FileRefused` for any other."""
        real = Path(os.path.realpath(self.meaning(path)))
        if self.tmp and not self._is_known(real):
            # A command's symlink to /tmp leads to the agent's own.
            real = Path(os.path.realpath(command_paths.in_tmp(real, self.tmp)))
        if real in self.files:
            return real.parent, real
        for root in self._own:
            if real.is_relative_to(root):
                return root, real
        for mount in self.mounts:
            if real.is_relative_to(mount.folder):
                if mount.access == "none" or (writing and mount.access == "read"):
                    raise FileRefused(f"Cannot {'write' if writing else 'read'} {path}. {mount.rule}")
                return mount.folder, real
        if self.unconfined:
            return Path(real.anchor), real
        for root in self.readable:
            if real.is_relative_to(root):
                if writing:
                    raise FileRefused(f"{path} is read-only.")
                return root, real
        raise FileOutside(f"{path} is outside the workspace. Use a path inside {self.workspace}.", real)

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        with self._parent(path, writing=False) as (folder, name), _open_regular(folder, name, path) as file:
            yield file

    def read(self, path: str, limit: int) -> bytes:
        """Reads up to `limit` bytes from the start of a file."""
        with self.open(path) as file:
            return file.read(limit)

    def update(
        self, path: str, change: Callable[[BinaryIO | None], bytes | None], new_mode: int | None = None
    ) -> None:
        """Replaces a file with what `change` makes of it, at one stroke, with no update in between.

        If `change` returns None, the file is deleted. `new_mode` is for a file that did not exist.
        """
        with self._parent(path, writing=True) as (folder, name):
            fcntl.flock(folder, fcntl.LOCK_EX)
            try:
                with _open_regular(folder, name, path) as old:
                    mode: int | None = stat.S_IMODE(os.fstat(old.fileno()).st_mode)
                    data = change(old)
            except FileNotFoundError:
                mode, data = new_mode, change(None)
            if data is None:
                os.unlink(name, dir_fd=folder)
                durable.sync(folder)
            else:
                durable.write_in(folder, name, data, mode)

    def add(self, path: str, names: Iterable[str], data: bytes) -> str:
        """Gives a folder a file under the first name that is free or already holds `data`, and returns it."""
        with self._parent(f"{path}/{UNFINISHED}", writing=True, shown=path) as (folder, _):
            fcntl.flock(folder, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                os.unlink(UNFINISHED, dir_fd=folder)
            for name in names:
                try:
                    os.lstat(name, dir_fd=folder)
                except FileNotFoundError:
                    durable.write_in(folder, name, data, None, UNFINISHED)
                    return name
                with suppress(OSError, FileRefused), _open_regular(folder, name, name) as old:
                    if old.read(len(data) + 1) == data:
                        return name
        raise FileRefused(f"Every name is taken in {path}.")

    @contextmanager
    def _parent(self, path: str, *, writing: bool, shown: str = "") -> Iterator[tuple[int, str]]:
        """Walks down by descriptor, so a symlink that appears after the check is not followed."""
        root, real = self.locate(path, writing=writing)
        *parents, name = real.relative_to(root).parts or (".",)
        path = shown or path
        try:
            if writing and any(root == mount.folder for mount in self.mounts):
                durable.make_folder(root)
            elif root in (self.home, self.tmp):
                durable.make_folder(root, 0o700)
            folder = os.open(root, DIRECTORY) if root == self.workspace else _open_real_folder(root)
            try:
                for part in parents:
                    if writing:
                        with suppress(FileExistsError):
                            os.mkdir(part, dir_fd=folder)
                            durable.sync(folder)
                    outer, folder = folder, os.open(part, DIRECTORY, dir_fd=folder)
                    os.close(outer)
                yield folder, name
            finally:
                os.close(folder)
        except FileNotFoundError:
            raise FileMissing(f"{path} does not exist.") from None
        except OSError as error:
            cause = "it is a symlink that leads nowhere" if error.errno == errno.ELOOP else error.strerror
            raise FileRefused(f"Cannot {'write' if writing else 'read'} {path}: {cause}.") from None


def _open_real_folder(path: Path) -> int:
    """Opens a folder, following no symlink.

    Such a folder may lie in another agent's workspace, so no step on the way to it is trusted.
    """
    passing = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open(path.anchor, passing)
    try:
        for part in path.parts[1:]:
            outer, folder = folder, os.open(part, passing, dir_fd=folder)
            os.close(outer)
        return os.open(".", DIRECTORY, dir_fd=folder)
    finally:
        os.close(folder)


def _open_regular(folder: int, name: str, path: str) -> BinaryIO:
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return os.fdopen(descriptor, "rb")
    try:
        if stat.S_ISDIR(mode):
            names = ", ".join(sorted(os.listdir(descriptor))[:200])  # noqa: PTH208 - by descriptor
            raise FileRefused(f"{path} is a folder. It holds: {names or 'nothing'}")
        raise FileRefused(f"{path} is not a regular file.")
    finally:
        os.close(descriptor)
