"""How long to wait before starting again what has crashed."""

import time

LONGEST_PAUSE = 30
STEADY_SECONDS = 60


class Backoff:
    """Doubles the pause, and begins anew after a run that lasted."""

    def __init__(self, first: float = 1) -> None:
        self._first = self._next = first
        self._started = time.monotonic()

    def pause(self) -> float:
        now = time.monotonic()
        pause = self._first if now - self._started >= STEADY_SECONDS else self._next
        self._next = min(pause * 2, LONGEST_PAUSE)
        self._started = now + pause
        return pause
