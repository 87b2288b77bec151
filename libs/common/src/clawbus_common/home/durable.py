"""Writes that survive a power cut. Each call returns once the disk holds the data and the name.

A file that was not synced comes back empty or not at all. A command's monitor imports this, so it uses only the
standard library.
"""

import errno
import fcntl
import os
import secrets
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)
"""What some network file systems answer when they are asked to sync a folder."""


def write(path: Path, data: bytes | str, mode: int = 0o600) -> None:
    """Replaces a file at one stroke. `mode` is for a new file, and a symlink is followed."""
    real = path.resolve()
    folder = os.open(real.parent, os.O_RDONLY)
    try:
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(real.stat().st_mode)
        write_in(folder, real.name, data.encode() if isinstance(data, str) else data, mode)
    finally:
        os.close(folder)


def write_in(folder: int, name: str, data: bytes, mode: int | None, draft: str = "") -> None:
    """Replaces a file in an open folder, following no symlink. Without `mode`, the umask decides."""
    draft = draft or f".clawbus-{secrets.token_hex(8)}"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(draft, flags, 0o666 if mode is None else 0o600, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            sync(descriptor)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(draft, dir_fd=folder)
        raise
    sync(folder)


def create(path: Path, text: str) -> None:
    """Writes a file unless the name is taken, even by a symlink. A write that fails leaves no file."""
    with suppress(FileExistsError), path.open("xb") as file:
        try:
            file.write(text.encode())
            file.flush()
            sync(file.fileno())
        except OSError:
            path.unlink()
            raise
        sync(path.parent)


def replace(draft: Path, target: Path) -> None:
    """Gives a finished file its name."""
    sync(draft)
    draft.replace(target)
    sync(target.parent)


def remove(path: Path) -> None:
    """Deletes a file for good, if it is there."""
    with suppress(FileNotFoundError):
        path.unlink()
        sync(path.parent)


def make_folder(path: Path, mode: int = 0o777) -> None:
    """Makes a folder and its parents, if they are missing. `mode` is for the folder itself."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode, exist_ok=True)
        with suppress(PermissionError):  # One may write in a folder that one may not read.
            sync(path.parent)


def sync(target: Path | int) -> None:
    """Waits for the disk to hold a file's data, or a folder's names."""
    if isinstance(target, Path):
        descriptor = os.open(target, os.O_RDONLY)
        try:
            return sync(descriptor)
        finally:
            os.close(descriptor)
    try:
        os.fsync(target)
        if sys.platform == "darwin":
            fcntl.fcntl(target, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's own cache.
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise


def sync_file_systems(folders: Iterable[Path | str]) -> None:
    """Waits for the disk to hold all that was written on these folders' file systems.

    It is for many files at once, and for files that another program wrote. What is no folder is passed over.
    """
    if sys.platform != "linux":
        os.sync()
        return
    import ctypes

    synced = set()
    for folder in folders:
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            continue
        try:
            if (device := os.fstat(descriptor).st_dev) not in synced:
                synced.add(device)
                if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
        finally:
            os.close(descriptor)
