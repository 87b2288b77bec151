"""Answers the calls that the filter cannot judge by their numbers alone."""

import errno
import fcntl
import os
import stat
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from clawbus_runner.sandbox.confinement import connections, libc, process_tree, seccomp, syscalls
from clawbus_runner.sandbox.confinement.brokering import broker
from clawbus_runner.sandbox.confinement.caller import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_NOFOLLOW,
    Caller,
    signed,
)
from clawbus_runner.sandbox.git_access import git_credentials
from clawbus_runner.sandbox.plan import GitAccess, SandboxPolicy

RECEIVE = 0xC0502100


class SeccompNotifier:
    """Decides, in the monitor, on calls that change a file, connect, signal a process or start a program."""

    def __init__(self, listener: int, policy: SandboxPolicy, git: GitAccess) -> None:
        self.listener = listener
        self.refused_programs: set[str] = set()
        self._policy = policy
        own = ["/tmp", "/dev/shm", "/dev/pts"] if policy["isolation"] == "container" else []
        self._writable = [*policy["writable"], *own]
        self._holder = os.getppid()
        self._git = git
        self._names = {number: name for name, number in syscalls.numbers().items()}
        self._shell_started = False
        self._broker = broker.Broker(policy["broker"]) if policy["broker"] else None

    def tidy(self) -> None:
        if self._broker:
            self._broker.sockets.sweep()

    def answer_one(self) -> None:
        """Receives one waiting call, and allows, performs or refuses it."""
        notice = bytearray(80)
        with suppress(OSError):  # The caller has died meanwhile.
            fcntl.ioctl(self.listener, RECEIVE, notice)
            ticket, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
            caller = Caller(self.listener, ticket, pid, rooted=self._policy["isolation"] == "namespaces")
            work = (caller, lambda: self._decide(self._names[number], arguments, caller))
            if self._names[number] not in ("connect", "listen"):
                _answer(*work)
                return
            try:  # Connecting may take long.
                threading.Thread(target=_answer, args=work, daemon=True).start()
            except RuntimeError:
                caller.answer(error=errno.EAGAIN)

    def _decide(self, name: str, arguments: list[int], caller: Caller) -> int | None:
        """Returns the call's result, or None if the kernel is to carry it out."""
        if name in seccomp.FILE_CHANGES.split():
            # Done here and not let through, since the caller could change the path once it was checked.
            self._change_file(name, arguments, caller)
            return 0
        if self._broker and name in broker.CALLS:
            return self._broker.perform(name, arguments, caller)
        if name == "connect":
            connections.connect(caller, arguments, self._policy)
            return 0
        if name == "socket":
            return connections.new_unix_socket(caller, signed(arguments[1]))
        if name == "execve":
            self._check_program(caller.text(arguments[0]), list(caller.texts(arguments[1])))
        else:
            self._check_target(
                signed(arguments[{"fcntl": 2, "setpriority": 1, "ioprio_set": 1}.get(name, 0)])
            )
        return None

    def _check_target(self, target: int) -> None:
        # 0 is the caller or its group, -1 is everyone, and any other negative number is a group.
        if target < -1 and not process_tree.find(-target):
            target = next((each.pid for each in process_tree.table() if each.group == -target), target)
        if target and not self._may_signal(abs(target)):
            raise OSError(errno.EPERM if Path(f"/proc/{abs(target)}").exists() else errno.ESRCH, "")

    def _may_signal(self, pid: int) -> bool:
        # The container's holder serves all agents.
        if (
            self._broker
            and self._policy["isolation"] == "container"
            and not self._broker.roster.has_process(pid)
        ):
            return False
        return process_tree.may_be_signalled(pid, self._holder)

    def _check_program(self, path: str, argv: list[str]) -> None:
        """Refuses a program that is not git's own.

        Only trusted programs have run so far, so none of them changes the arguments after the check.
        """
        if self._shell_started and not git_credentials.may_start(self._git, path, argv):
            self.refused_programs.add(argv[2] if argv[1:2] == ["-c"] and argv[2:] else path)
            raise OSError(errno.EACCES, "")
        self._shell_started = True

    def _change_file(self, name: str, arguments: list[int], caller: Caller) -> None:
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
        if not caller.rooted and (
            not inside or (status.st_nlink and not os.path.samestat(status, real.lstat()))
        ):
            raise OSError(errno.EPERM, "")
        if "chmod" in name:
            if stat.S_ISLNK(status.st_mode):
                raise OSError(errno.EOPNOTSUPP, "")
            Path(handle).chmod(values[0] & (0o7777 if stat.S_ISDIR(status.st_mode) else 0o1777))
        elif "chown" in name:
            libc.call("fchownat", file, b"", signed(values[0]), signed(values[1]), AT_EMPTY_PATH)
        elif name == "truncate":
            os.truncate(handle, values[0])
        else:
            times = caller.read(values[0], 32).ljust(32, b"\xff") if values[0] else None
            libc.call("utimensat", AT_FDCWD, handle.encode(), times, 0)


def _answer(caller: Caller, decide: Callable[[], int | None]) -> None:
    try:
        value = decide()
    except (OSError, OverflowError, ValueError, IndexError, RuntimeError, struct.error) as refusal:
        caller.answer(error=getattr(refusal, "errno", None) or errno.EINVAL)
    else:
        caller.answer(value=value or 0, proceed=value is None)
