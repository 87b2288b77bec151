"""The wall clock, and whether to believe it."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

Clock = Callable[[], datetime]

JUMP_SECONDS = 60
"""A smaller step is taken as it comes."""


def wall_clock() -> datetime:
    return datetime.now(UTC)


class JumpWatch:
    """Notices when the wall clock jumps, by comparing it with the monotonic one.

    A time server or a resumed machine can set a wrong time for a moment, and what is done then cannot be undone.
    """

    def __init__(
        self,
        settle_seconds: float,
        *,
        doubts_at_first: bool = False,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settle_seconds = settle_seconds
        self._doubts_at_first = doubts_at_first
        self._monotonic = monotonic
        self._believed: float | None = None
        """How far the wall clock was ahead of the monotonic one when it was last believed."""
        self._former: float | None = None
        """The same before the last jump that lasted."""
        self._latest: float | None = None
        self._jumped_at = 0.0

    def believes(self, now: datetime) -> bool:
        """False from a jump until the clock is back, or has kept its new time for `settle_seconds`."""
        ticks = self._monotonic()
        offset = now.timestamp() - ticks
        if self._latest is None and not self._doubts_at_first:
            self._believed = offset
        if not _is_near(offset, self._latest):
            self._jumped_at = ticks
        self._latest = offset
        is_back = self._believed is not None and offset < self._believed and _is_near(offset, self._former)
        if _is_near(offset, self._believed):
            self._believed = offset
        elif is_back or ticks - self._jumped_at >= self._settle_seconds:
            self._former, self._believed = self._believed, offset
        return self._believed == offset


def _is_near(offset: float, other: float | None) -> bool:
    return other is not None and abs(offset - other) <= JUMP_SECONDS
