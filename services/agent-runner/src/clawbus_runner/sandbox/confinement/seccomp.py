"""Closes what Landlock leaves open: sockets, other processes, and the mode, owner and times of files."""

import ctypes
import errno
import os
import signal
import socket
import stat
import struct
from collections.abc import Iterator
from typing import NamedTuple

from clawbus_runner.sandbox.confinement import libc, syscalls
from clawbus_runner.sandbox.plan import SandboxPolicy

ALLOW = 0x7FFF0000
NOTIFY = 0x7FC00000
"""The call waits for `SeccompNotifier`."""
DENY = 0x50000 | errno.EPERM
ABSENT = 0x50000 | errno.ENOSYS
"""For calls that programs can do without, once they think that the kernel is too old."""
UNSUPPORTED = 0x50000 | errno.EOPNOTSUPP
NOT_A_TERMINAL = 0x50000 | errno.ENOTTY

NEW_LISTENER, WAIT_KILLABLE = 8, 32
CLONE_NEWUSER = 0x10000000
F_SETOWN, F_SETOWN_EX = 8, 15
TIOCSTI, TIOCLINUX, TIOCGPTPEER, FICLONE = 0x5412, 0x541C, 0x5441, 0x40049409
MSG_FASTOPEN = 0x20000000
INTERFACE_QUERIES = (0x8910, 0x8912, 0x8913, 0x8915, 0x8919, 0x891B, 0x8921, 0x8927, 0x8933)
NETLINK_SOCK_DIAG = 4

FILE_CHANGES = "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utimensat truncate"
SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
PROCESS_CHANGES = "prlimit64 sched_setparam sched_setscheduler sched_setaffinity sched_setattr"


class Argument(NamedTuple):
    """A condition that holds when a call's argument, in its low 32 bits and under the mask, equals the value."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF


Rule = tuple[str, int, list[Argument]]


def _brokered_rules(policy: SandboxPolicy) -> Iterator[Rule]:
    """Yields the rules that hand a command's sockets, and on the host its terminals, to the `Broker`."""
    for family in (socket.AF_INET, socket.AF_INET6, *([socket.AF_UNIX] if policy["shared"] else [])):
        yield "socket", NOTIFY, [Argument(0, family)]
    yield "bind listen connect", NOTIFY, []
    # With this flag, sending connects.
    yield "sendto sendmmsg", UNSUPPORTED, [Argument(3, MSG_FASTOPEN, MSG_FASTOPEN)]
    yield "sendmsg", UNSUPPORTED, [Argument(2, MSG_FASTOPEN, MSG_FASTOPEN)]
    if policy["isolation"] == "none":
        yield "ioctl", NOTIFY, [Argument(1, TIOCGPTPEER)]


def _socket_rules(policy: SandboxPolicy) -> Iterator[Rule]:
    private, in_namespaces = policy["isolation"] != "none", policy["isolation"] == "namespaces"
    if policy["network"] or private:
        yield "socket", ALLOW, [Argument(0, socket.AF_INET)]
        yield "socket", ALLOW, [Argument(0, socket.AF_INET6)]
        yield "socket", ALLOW, [Argument(0, socket.AF_NETLINK), Argument(2, socket.NETLINK_ROUTE)]
    if private and not policy["network"]:
        yield "socket", ALLOW, [Argument(0, socket.AF_NETLINK), Argument(2, NETLINK_SOCK_DIAG)]
    # Unlike these two kinds, a datagram socket can send to any address.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        unix = [Argument(0, socket.AF_UNIX), Argument(1, kind, 0xF)]
        yield "socketpair", ALLOW, unix
        if private and policy["shared"]:
            yield "socket", NOTIFY if policy["network"] else ALLOW, unix
    yield "socket socketpair", DENY, []
    if in_namespaces and (policy["shared"] or policy["network"]):
        yield "connect", NOTIFY, []


def _rules(policy: SandboxPolicy, watch_programs: bool) -> Iterator[Rule]:
    """Yields the filter's rules. The first that fits decides, and a call that none fits is allowed."""
    if policy["broker"]:
        yield from _brokered_rules(policy)
    yield from _socket_rules(policy)

    if policy["isolation"] == "namespaces":
        # The rest of the files are on read-only mounts.
        for bit in (stat.S_ISUID, stat.S_ISGID):
            yield "chmod fchmod", NOTIFY, [Argument(1, bit, bit)]
            yield "fchmodat fchmodat2", NOTIFY, [Argument(2, bit, bit)]
    else:
        yield FILE_CHANGES, NOTIFY, []
    for prefix in ("", "l", "f"):
        yield " ".join(f"{prefix}{verb}xattr" for verb in ("set", "get", "list", "remove")), UNSUPPORTED, []
    for bit in (stat.S_ISUID, stat.S_ISGID):
        yield "creat mknod", DENY, [Argument(1, bit, bit)]
        yield "mknodat", DENY, [Argument(2, bit, bit)]
        for making in (os.O_CREAT, os.O_TMPFILE):
            yield "open", DENY, [Argument(1, making, making), Argument(2, bit, bit)]
            yield "openat", DENY, [Argument(2, making, making), Argument(3, bit, bit)]
    # Before its third version, Landlock lets a file be emptied by opening it for anything but writing.
    for access in (os.O_RDONLY, os.O_ACCMODE):
        yield "open", DENY, [Argument(1, os.O_TRUNC | access, os.O_TRUNC | os.O_ACCMODE)]
        yield "openat", DENY, [Argument(2, os.O_TRUNC | access, os.O_TRUNC | os.O_ACCMODE)]

    # File systems take many requests that change a file through a descriptor that is only for reading.
    for request in (TIOCSTI, TIOCLINUX):
        yield "ioctl", DENY, [Argument(1, request)]
    yield "ioctl", ALLOW, [Argument(1, ord("T") << 8, 0xFF00)]
    for request in (FICLONE, *INTERFACE_QUERIES):
        yield "ioctl", ALLOW, [Argument(1, request)]
    yield "ioctl", NOT_A_TERMINAL, []

    yield PROCESS_CHANGES, ALLOW, [Argument(0, 0)]
    yield PROCESS_CHANGES, NOTIFY, []
    yield "setpriority", NOTIFY, [Argument(0, os.PRIO_PROCESS)]
    yield "ioprio_set", NOTIFY, [Argument(0, 1)]
    yield "setpriority ioprio_set", DENY, []
    # Landlock could keep signals inside one command, but a command may end the server that another has started.
    # Go's threads interrupt one another all the time with a signal that other programs ignore.
    yield "tgkill", ALLOW, [Argument(2, signal.SIGURG)]
    yield SIGNALS, NOTIFY, []
    yield "fcntl", NOTIFY, [Argument(1, F_SETOWN)]
    yield "fcntl", DENY, [Argument(1, F_SETOWN_EX)]
    yield "pidfd_send_signal", ABSENT, []

    if watch_programs:
        yield "execve", NOTIFY, []
        yield "execveat", DENY, []
    yield "clone", DENY, [Argument(0, CLONE_NEWUSER, CLONE_NEWUSER)]
    yield "seccomp", DENY, [Argument(1, NEW_LISTENER, NEW_LISTENER)]
    if policy["isolation"] != "namespaces" or not policy["shared"]:
        yield "shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl", DENY, []
    yield "mq_open mq_unlink add_key request_key keyctl unshare setns", DENY, []
    yield "bpf perf_event_open userfaultfd syslog fanotify_init", DENY, []
    # A filter cannot see what the first three are asked to do, and utimensat has replaced the others.
    yield "io_uring_setup openat2 clone3 utime utimes futimesat", ABSENT, []


def _compile(rules: Iterator[Rule]) -> bytes:
    """Turns rules into a BPF program."""
    load, mask, jump_if_equal, jump_if_above, answer = 0x20, 0x54, 0x15, 0x25, 0x06
    number_at, architecture_at, arguments_at = 0, 4, 16
    # Calls of another architecture, and calls newer than these rules, would get around them.
    program = [
        (load, 0, 0, architecture_at),
        (jump_if_equal, 1, 0, syscalls.ARCHITECTURES[os.uname().machine]),
        (answer, 0, 0, ABSENT),
        (load, 0, 0, number_at),
        (jump_if_above, 0, 1, syscalls.NEWEST_KNOWN),
        (answer, 0, 0, ABSENT),
    ]
    numbers = syscalls.numbers()
    for names, action, conditions in rules:
        body = [(answer, 0, 0, action)]
        for position, value, bits in reversed(conditions):
            test = [(load, 0, 0, arguments_at + 8 * position), (mask, 0, 0, bits)]
            body = [*test, (jump_if_equal, 0, len(body), value), *body]
        for name in names.split():
            if name in numbers:
                program += [(load, 0, 0, number_at), (jump_if_equal, 0, len(body), numbers[name]), *body]
    program.append((answer, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def restrict(policy: SandboxPolicy, *, watch_programs: bool) -> int:
    """Installs the filter in this process. Returns the descriptor on which `NOTIFY` calls arrive."""
    code = _compile(_rules(policy, watch_programs))
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    # That flag came with Linux 5.19, as did Landlock's second version.
    flags = NEW_LISTENER | (WAIT_KILLABLE if policy["landlock"] >= 2 else 0)
    return libc.call("syscall", syscalls.numbers()["seccomp"], 1, flags, program)
