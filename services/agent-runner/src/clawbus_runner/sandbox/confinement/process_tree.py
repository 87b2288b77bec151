"""The processes below this one, including those that left their parent, group and session."""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clawbus_runner.sandbox.confinement import libc


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends."""
    if sys.platform == "linux":
        libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)


def _parent(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def is_descendant(pid: int) -> bool:
    while pid := _parent(pid):
        if pid == os.getpid():
            return True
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


def kill_all(groups: Iterable[int]) -> None:
    """Kills these process groups, and then every descendant that has left them."""
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    # A process that runs as another user, or hangs in the kernel, cannot be waited for.
    deadline = time.monotonic() + 5
    while sys.platform == "linux" and reap()[1] and time.monotonic() < deadline:
        for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()):
            if is_descendant(pid):
                with suppress(OSError):
                    # The whole group at one stroke, so that forking does not outrun this loop.
                    if (group := os.getpgid(pid)) != os.getpgrp():
                        os.killpg(group, signal.SIGKILL)
                    os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
