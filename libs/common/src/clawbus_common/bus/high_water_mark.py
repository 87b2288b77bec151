"""A note in the home of how far the log has come, by which a log that has lost its end is noticed."""

import os
from contextlib import suppress

from clawbus_common.home.paths import Home

DIGITS = 20


class HighWaterMark:
    """The highest sequence that this home has stored, kept in `run/log-end`.

    It is written after the broker's receipt, so it is never ahead of a whole log, and needs no sync.
    """

    def __init__(self, home: Home) -> None:
        self.file = home.run / "log-end"

    def read(self) -> int:
        with suppress(OSError, ValueError):
            return int(self.file.read_bytes())
        return 0

    def advance(self, seq: int) -> None:
        """Raises the mark to `seq`, and never lowers it. It is part of each append: cheap, and it cannot fail."""
        with suppress(OSError):
            descriptor, note = os.open(self.file, os.O_RDWR | os.O_CREAT, 0o600), b"%0*d" % (DIGITS, seq)
            try:
                if not (known := os.pread(descriptor, DIGITS, 0)).isdigit() or known < note:
                    os.pwrite(descriptor, note, 0)
            finally:
                os.close(descriptor)

    def clear(self) -> None:
        self.file.unlink(missing_ok=True)
