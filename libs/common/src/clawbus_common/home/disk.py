"""How much room the home has left."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

MEGABYTE = 10**6
LOW_BYTES = 1000 * MEGABYTE
RESERVE_MB = 50


class DiskFull(ClawbusError):
    """A message was not stored, because the disk is down to its reserve."""


@dataclass(frozen=True)
class DiskSpace:
    """The free bytes on a path's disk, and whether they are below a limit."""

    path: Path
    free: int
    low: bool

    def __str__(self) -> str:
        return tr("{free} free on the disk of {path}", free=size_text(self.free), path=self.path)


def disk_space(path: Path, low_below: int = LOW_BYTES) -> DiskSpace:
    """Measures the disk that holds `path`, or would hold it. The config's limit is `log.low_disk_bytes`."""
    free = shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free
    return DiskSpace(path, free, free < low_below)


def size_text(size: int) -> str:
    """Writes a number of bytes in MB or GB."""
    return f"{size / MEGABYTE:.1f} MB" if size < 1000 * MEGABYTE else f"{size / MEGABYTE / 1000:.1f} GB"
