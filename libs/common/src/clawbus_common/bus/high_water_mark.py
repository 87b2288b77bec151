"""Notes in the home how far the log has come, so that a log which has lost its end is noticed."""

import os
from contextlib import suppress
from pathlib import Path

from clawbus_common.home.paths import Home

DIGITS = 20


class HighWaterMark:
    """The highest sequence that this home has stored. Each service keeps its own in `run/log-end.<service>`.

    A mark is written after the broker's receipt, so it is never ahead of a whole log, and needs no sync.
    """

    def __init__(self, home: Home) -> None:
        self._folder = home.run

    def read(self) -> int:
        return max(map(_read, self._folder.glob("log-end.*")), default=0)

    def advance(self, service: str, seq: int) -> None:
        """Raises a service's mark, and never lowers it. This is part of each append, so it cannot fail."""
        with suppress(OSError):
            descriptor = os.open(f"{self._folder}/log-end.{service}", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                mark = b"%0*d" % (DIGITS, seq)
                if not (known := os.pread(descriptor, DIGITS, 0)).isdigit() or known < mark:
                    os.pwrite(descriptor, mark, 0)
            finally:
                os.close(descriptor)

    def clear(self) -> None:
        for file in self._folder.glob("log-end.*"):
            file.unlink(missing_ok=True)


def _read(file: Path) -> int:
    with suppress(OSError, ValueError):
        return int(file.read_bytes())
    return 0
