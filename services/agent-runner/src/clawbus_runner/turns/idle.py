"""Lets background work wait for a moment in which no turn needs this process."""

import asyncio
import time

QUIET_SECONDS = 0.03
LONGEST_WAIT_SECONDS = 1.0


class IdleSignal:
    def __init__(self) -> None:
        self._ends_at = 0.0

    def disturb(self) -> None:
        self._ends_at = time.monotonic() + QUIET_SECONDS

    async def wait(self) -> None:
        """Gives up after a while, so that a busy home is still indexed."""
        latest = time.monotonic() + LONGEST_WAIT_SECONDS
        while (seconds := min(self._ends_at, latest) - time.monotonic()) > 0:
            await asyncio.sleep(seconds)
