"""Answers the calls that the filter cannot judge by their numbers alone."""

import errno
import fcntl
import os
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from clawbus_runner.sandbox.confinement import libc, process_tree, seccomp, syscalls
from clawbus_runner.sandbox.git_access import git_credentials
from clawbus_runner.sandbox.plan import GitAccess, SandboxPolicy

RECEIVE, SEND, STILL_WAITING = 0xC0502100, 0xC0182101, 0x40082102
CONTINUE = 1
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000


class SeccompNotifier:
    """Decides, in the monitor, on calls that change a file, signal a process or start a program."""

    def __init__(self, listener: int, policy: SandboxPolicy, git: GitAccess) -> None:
        self.listener = listener
        self.refused_programs: set[str] = set()
        self._writable = policy["writable"]
        self._git = git
        self._names = {number: name for name, number in syscalls.numbers().items()}
        self._shell_started = False

    def answer_one(self) -> None:
        """Receives one waiting call, and allows, performs or refuses it."""
        notice = bytearray(80)
        # These fail when the caller has died meanwhile.
        with suppress(OSError):
            fcntl.ioctl(self.listener, RECEIVE, notice)
            ticket, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
            try:
                with ExitStack() as opened:
                    caller = _Caller(pid, opened)
                    fcntl.ioctl(self.listener, STILL_WAITING, struct.pack("Q", ticket))
                    error, flags = 0, self._decide(self._names[number], arguments, caller)
            except (OSError, OverflowError, struct.error) as refusal:
                error, flags = getattr(refusal, "errno", None) or errno.EINVAL, 0
            fcntl.ioctl(self.listener, SEND, struct.pack("QqiI", ticket, 0, -error, flags))

    def _decide(self, name: str, arguments: list[int], caller: "_Caller") -> int:
        if name in seccomp.FILE_CHANGES.split():
            # Done here and not let through, since the caller could change the path once it was checked.
            self._change_file(name, arguments, caller)
            return 0
        if name == "execve":
            self._check_program(caller.text(arguments[0]), list(caller.texts(arguments[1])))
        else:
            target = _signed(arguments[{"fcntl": 2, "setpriority": 1, "ioprio_set": 1}.get(name, 0)])
            # 0 is the caller or its group, -1 is everyone, and any other negative number is a group.
            if target and not process_tree.is_descendant(abs(target)):
                raise OSError(errno.EPERM if Path(f"/proc/{abs(target)}").exists() else errno.ESRCH, "")
        return CONTINUE

    def _check_program(self, path: str, argv: list[str]) -> None:
        """Refuses a program that is not git's own.

        Only trusted programs have run so far, so none of them changes the arguments after the check.
        """
        if self._shell_started and not git_credentials.may_start(self._git, path, argv):
            self.refused_programs.add(argv[2] if argv[1:2] == ["-c"] and argv[2:] else path)
            raise OSError(errno.EACCES, "")
        self._shell_started = True

    def _change_file(self, name: str, arguments: list[int], caller: "_Caller") -> None:
        first, second, *rest = arguments
        if name in ("fchmod", "fchown"):
            file, values = caller.open(first, "", AT_EMPTY_PATH), arguments[1:]
        elif name in ("chmod", "chown", "lchown", "truncate"):
            flags = AT_SYMLINK_NOFOLLOW if name == "lchown" else 0
            file, values = caller.open(AT_FDCWD, caller.text(first), flags), arguments[1:]
        elif name == "utimensat" and not second:
            file, values = caller.open(first, "", AT_EMPTY_PATH), rest
        else:
            flags = {"fchmodat": 0, "fchownat": rest[2]}.get(name, rest[1])
            file, values = caller.open(first, caller.text(second), flags), rest

        handle, status = f"/proc/self/fd/{file}", os.fstat(file)
        real = Path(handle).readlink()
        inside = any(real.is_relative_to(root) for root in self._writable)
        # A file of another mount namespace can show a path that here means something else.
        if not inside or (status.st_nlink and not os.path.samestat(status, real.lstat())):
            raise OSError(errno.EPERM, "")
        if "chmod" in name:
            if stat.S_ISLNK(status.st_mode):
                raise OSError(errno.EOPNOTSUPP, "")
            Path(handle).chmod(values[0] & (0o7777 if stat.S_ISDIR(status.st_mode) else 0o1777))
        elif "chown" in name:
            libc.call("fchownat", file, b"", _signed(values[0]), _signed(values[1]), AT_EMPTY_PATH)
        elif name == "truncate":
            os.truncate(handle, values[0])
        else:
            times = caller.read(values[0], 32).ljust(32, b"\xff") if values[0] else None
            libc.call("utimensat", AT_FDCWD, handle.encode(), times, 0)


class _Caller:
    """The memory and descriptors of the thread that waits for an answer."""

    def __init__(self, pid: int, opened: ExitStack) -> None:
        self._pid = pid
        self._opened = opened
        self._memory = self._open(f"/proc/{pid}/mem", os.O_RDONLY)

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._memory, size, address)

    def text(self, address: int) -> str:
        return os.fsdecode(self.read(address, 4096).partition(b"\0")[0])

    def texts(self, address: int) -> Iterator[str]:
        for index in range(16):
            if not (pointer := struct.unpack("Q", self.read(address + 8 * index, 8))[0]):
                return
            yield self.text(pointer)

    def open(self, folder: int, path: str, flags: int) -> int:
        """Opens the file that a call of the `…at` family means."""
        own = f"/proc/{self._pid}"
        path = re.sub(r"^(/proc/self|/proc/thread-self|/dev(?=/fd/))", own, path)
        how = os.O_PATH | (os.O_NOFOLLOW if flags & AT_SYMLINK_NOFOLLOW else 0)
        if path.startswith("/"):
            return self._open(path, how)
        folder = _signed(folder)
        start = self._open(f"{own}/cwd" if folder == AT_FDCWD else f"{own}/fd/{folder}", os.O_PATH)
        return start if not path and flags & AT_EMPTY_PATH else self._open(path, how, start)

    def _open(self, path: str, flags: int, folder: int | None = None) -> int:
        descriptor = os.open(path, flags, dir_fd=folder)
        self._opened.callback(os.close, descriptor)
        return descriptor


def _signed(argument: int) -> int:
    """Returns an argument as the C `int` that the kernel takes it for."""
    return (argument + 2**31) % 2**32 - 2**31
