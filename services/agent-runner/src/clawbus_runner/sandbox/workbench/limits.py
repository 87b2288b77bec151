"""Finds the command that must end when a workbench takes too much memory, or has too many processes.

Control groups are seldom at a user's disposal, root is exempt from the limit on processes, and a limit on address space
breaks Node.js, Go and Java. So the holder counts.
"""

import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clawbus_runner.sandbox.confinement import process_tree
from clawbus_runner.sandbox.confinement.caller import field
from clawbus_runner.sandbox.monitor import TOO_MANY_PROCESSES, TOO_MUCH_MEMORY
from clawbus_runner.sandbox.workbench.protocol import Limits


def excess(monitors: Iterable[int], limits: Limits) -> tuple[int, signal.Signals] | None:
    """If a limit is passed, returns the monitor whose command takes most, and the signal that tells it why."""
    table = process_tree.table()
    trees = {monitor: process_tree.below(monitor, table) for monitor in monitors}
    counts = {monitor: sum(each.threads for each in tree) for monitor, tree in trees.items()}
    if sum(counts.values()) > limits["processes"]:
        return max(counts, key=counts.__getitem__), TOO_MANY_PROCESSES
    # This counts a shared page once for each process, but is far quicker to come by.
    if sum(each.resident for tree in trees.values() for each in tree) > limits["memory"]:
        sizes = {monitor: sum(map(_share, tree)) for monitor, tree in trees.items()}
        if sum(sizes.values()) > limits["memory"]:
            return max(sizes, key=sizes.__getitem__), TOO_MUCH_MEMORY
    return None


def _share(process: process_tree.Process) -> int:
    try:
        return int(field(Path(f"/proc/{process.pid}/smaps_rollup"), "Pss")) * 1024
    except PermissionError:
        return process.resident
    except (OSError, IndexError):
        return 0


def of_container() -> Limits:
    """Returns limits a little below the container's own, at which the kernel would let no other command start."""
    processes = sys.maxsize
    for name in ("pids.max", "pids/pids.max"):
        with suppress(OSError, ValueError):
            processes = int(Path("/sys/fs/cgroup", name).read_text())
    return Limits(memory=machine_memory() * 9 // 10, processes=processes * 8 // 10)


def machine_memory() -> int:
    """Returns the bytes of memory that the machine has, or the container if that is limited."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes)
