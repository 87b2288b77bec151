"""Tells a backup from any other file, by its first member."""

import gzip
import struct
import tarfile
import zlib
from contextlib import suppress
from pathlib import Path

from clawbus_common.history.backup import layout
from clawbus_common.text.i18n import tr

LARGEST_READ = 256 << 20
DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, struct.error, ValueError, RecursionError)
"""What reading a damaged archive raises."""


class BoundedGzip(gzip.GzipFile):
    """A gzip file that refuses a huge read. `tarfile` reads a header in one piece, however large it claims to be."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= LARGEST_READ:
            raise ValueError(tr("a part of it is too large"))
        return super().read(size)


def is_backup(file: Path) -> bool:
    """Says whether a file starts as a backup does."""
    with suppress(*DAMAGE), BoundedGzip(file) as zipped, tarfile.TarFile(fileobj=zipped) as archive:
        return (first := archive.next()) is not None and first.name == layout.OPENING
    return False
