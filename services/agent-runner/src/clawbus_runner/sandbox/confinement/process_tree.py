"""The processes below this one, including those that left their parent, group and session."""

import ctypes
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clawbus_runner.sandbox.confinement import libc

OPEN_MONITOR = b"monitor"
"""The name that a monitor takes if the workbench's other commands may signal its command."""
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Process(NamedTuple):
    """What /proc says of a process."""

    pid: int
    name: bytes
    parent: int
    group: int
    threads: int
    resident: int
    """In bytes."""


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends."""
    if sys.platform == "linux":
        libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)


def retitle(title: bytes) -> None:
    """Replaces this process's command line, which `ps` would show to commands at great length."""
    start, end = map(int, Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[45:47])
    ctypes.memmove(start, title.ljust(end - start, b"\0"), end - start)


def wake_on_signals() -> int:
    """Returns a descriptor that becomes readable when a child ends, or a signal with a handler comes."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return woken


def find(pid: int) -> Process | None:
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
        cells = tail.split()
        name, resident = head.partition(b"(")[2], int(cells[21]) * PAGE_BYTES
        return Process(pid, name, int(cells[1]), int(cells[2]), int(cells[17]), resident)
    except (OSError, IndexError):
        return None


def table() -> list[Process]:
    return [*filter(None, (find(int(entry.name)) for entry in os.scandir("/proc") if entry.name.isdigit()))]


def below(root: int, processes: list[Process], but: Container[int] = ()) -> list[Process]:
    """Returns a process's descendants, leaving out those in `but` with all of theirs."""
    children: defaultdict[int, list[Process]] = defaultdict(list)
    for process in processes:
        if process.pid not in but:
            children[process.parent].append(process)
    found = children.pop(root, [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def may_be_signalled(pid: int, holder: int) -> bool:
    """Says whether a process belongs to this monitor's command, or to another of the workbench that allows it."""
    process = find(pid)
    while process and (process := find(process.parent)):
        if process.pid == os.getpid():
            return True
        if process.parent == holder:
            return process.name == OPEN_MONITOR
    return False


def reap() -> tuple[dict[int, int], bool]:
    """Returns the exit codes of the children that have ended, and whether any are left."""
    codes: dict[int, int] = {}
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            codes[ended[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        return codes, False
    return codes, True


def kill(processes: list[Process]) -> None:
    """Kills processes with their groups: a whole group at one stroke, so that forking does not outrun this."""
    for group in {process.group for process in processes} - {0, os.getpgrp()}:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for process in processes:
        with suppress(OSError):
            os.kill(process.pid, signal.SIGKILL)


def kill_all(groups: Iterable[int]) -> None:
    """Kills these process groups, and then every descendant that has left them."""
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    # A process that runs as another user, or hangs in the kernel, cannot be waited for.
    deadline = time.monotonic() + 5
    while sys.platform == "linux" and reap()[1] and time.monotonic() < deadline:
        kill(below(os.getpid(), table()))
        time.sleep(0.002)
