"""Tells whether a file has changed since it was read, without reading it again.

The kernel dates a file by a clock that lags by up to 10 ms, and some disks keep only every other second. So a
write of the same size just after a read can leave the same stamp. Trust a stamp only if it `is_settled`.
"""

import os
import time
from pathlib import Path
from typing import NamedTuple, Self

SECOND_NS = 10**9
CLOCK_LAG_NS = 30_000_000
COARSEST_STEP_NS = 2 * SECOND_NS


class Stamp(NamedTuple):
    """What `stat` says of a file's version."""

    inode: int
    changed_ns: int
    size: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_ino, status.st_ctime_ns, status.st_size)

    def is_settled(self, read_from_ns: int | None = None) -> bool:
        """Says whether every later write will give another stamp. If not, read the file again next time.

        Ask before you read the file, or pass the `time.time_ns()` at which you began to.
        """
        now = time.time_ns()
        began = now if read_from_ns is None else read_from_ns
        # A time of whole seconds shows a coarse disk.
        doubt = CLOCK_LAG_NS + (0 if self.changed_ns % SECOND_NS else COARSEST_STEP_NS)
        return not began - doubt <= self.changed_ns <= now + doubt


def stamp_of(path: Path | str) -> Stamp | None:
    """Returns the stamp of what a path leads to, or None if that cannot be reached."""
    try:
        return Stamp.of(os.stat(path))  # noqa: PTH116 - several times quicker, and this runs on every turn
    except OSError:
        return None


class WatchedPaths:
    """Tells cheaply whether any of some files and folders may have changed."""

    def __init__(self) -> None:
        self._stamps: dict[str, Stamp | None] = {}
        self._are_settled = True

    def watch(self, path: Path | str) -> None:
        """Adds a path, which need not exist. Call it before reading the path."""
        stamp = self._stamps[str(path)] = stamp_of(path)
        if stamp and not stamp.is_settled():
            self._are_settled = False

    @property
    def unchanged(self) -> bool:
        return self._are_settled and all(stamp_of(path) == stamp for path, stamp in self._stamps.items())
