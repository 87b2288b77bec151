"""The thread whose system call waits for the monitor's answer."""

import fcntl
import os
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from clawbus_runner.sandbox.confinement import libc

SEND, STILL_WAITING, ADD_DESCRIPTOR = 0xC0182101, 0x40082102, 0x40182103
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000
OPENAT2, PIDFD_OPEN, PIDFD_GETFD, RESOLVE_IN_ROOT = 437, 434, 438, 0x10
_OWN_DESCRIPTOR = re.compile(r"/(?:proc/self|proc/thread-self|dev)/fd/(\d+)(?:/+(.*))?")


class Caller:
    """The memory and descriptors of a waiting thread. With `rooted`, it has a view of files of its own."""

    def __init__(self, listener: int, ticket: int, pid: int, *, rooted: bool) -> None:
        self.folder = Path(f"/proc/{pid}")
        self.rooted = rooted
        self.opened = ExitStack()
        self._listener = listener
        self._ticket = ticket
        self._memory: int | None = None

    def answer(self, *, value: int = 0, error: int = 0, proceed: bool = False) -> None:
        """Ends the call with a result or an error, or lets the kernel carry it out."""
        self.opened.close()
        with suppress(OSError):  # The caller has died meanwhile.
            fcntl.ioctl(self._listener, SEND, struct.pack("QqiI", self._ticket, value, -error, proceed))

    def read(self, address: int, size: int) -> bytes:
        if self._memory is None:
            self._memory = self._open(self.folder / "mem", os.O_RDONLY)
        return os.pread(self._memory, size, address)

    def text(self, address: int) -> str:
        return os.fsdecode(self.read(address, 4096).partition(b"\0")[0])

    def texts(self, address: int) -> Iterator[str]:
        for index in range(16):
            if not (pointer := struct.unpack("Q", self.read(address + 8 * index, 8))[0]):
                return
            yield self.text(pointer)

    def open(self, folder: int, path: str, flags: int = 0) -> int:
        """Opens the file that a call of the `…at` family means."""
        if own := _OWN_DESCRIPTOR.fullmatch(path):
            folder, path, flags = int(own[1]), own[2] or "", flags | AT_EMPTY_PATH
        start = self.folder / ("cwd" if signed(folder) == AT_FDCWD else f"fd/{signed(folder)}")
        if not path and flags & AT_EMPTY_PATH:
            return self._open(start, os.O_PATH)
        how = os.O_PATH | (os.O_NOFOLLOW if flags & AT_SYMLINK_NOFOLLOW else 0)
        if not self.rooted:
            return self._open(path, how, None if path.startswith("/") else self._open(start, os.O_PATH))
        whole = os.fsencode(path if path.startswith("/") else f"{start.readlink()}/{path}")
        root, request = (
            self._open(self.folder / "root", os.O_PATH),
            struct.pack("3Q", how, 0, RESOLVE_IN_ROOT),
        )
        return self._keep(libc.call("syscall", OPENAT2, root, whole, request, len(request)))

    def take_socket(self, number: int) -> socket.socket:
        """Returns the very socket that the caller has under this number."""
        process = self._keep(libc.call("syscall", PIDFD_OPEN, int(field(self.folder / "status", "Tgid")), 0))
        descriptor = self._keep(libc.call("syscall", PIDFD_GETFD, process, signed(number), 0))
        return self.opened.enter_context(socket.socket(fileno=os.dup(descriptor)))

    def give(self, descriptor: int, *, flags: int, number: int | None = None) -> int:
        """Gives the caller a descriptor, in the place of `number` if that is set, and returns its number."""
        request = struct.pack("Q4I", self._ticket, number is not None, descriptor, number or 0, flags)
        return libc.call("ioctl", self._listener, ADD_DESCRIPTOR, request)

    def _open(self, path: Path | str, flags: int, folder: int | None = None) -> int:
        return self._keep(os.open(path, flags, dir_fd=folder))

    def _keep(self, descriptor: int) -> int:
        self.opened.callback(os.close, descriptor)
        # Had the caller died, its process id could be another's by now.
        fcntl.ioctl(self._listener, STILL_WAITING, struct.pack("Q", self._ticket))
        return descriptor


def field(file: Path, name: str) -> str:
    """Returns the first word after `name:` in one of /proc's tables."""
    return file.read_text(errors="replace").partition(f"\n{name}:")[2].split()[0]


def signed(argument: int) -> int:
    """Returns an argument as the C `int` that the kernel takes it for."""
    return (argument + 2**31) % 2**32 - 2**31
