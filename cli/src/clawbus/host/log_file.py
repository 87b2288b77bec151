"""`logs/gateway.log`. The gateway, its watcher and lone services all write to it, so each may rotate it."""

import copy
import fcntl
import logging
import os
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home

LARGEST_FILE = 5 * 1024 * 1024
OLDER_FILES = 4
POLL_SECONDS = 0.2
LINE_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


class LogFile(logging.Handler):
    """A logging handler that appends to `logs/gateway.log`, and rotates it under a lock."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._append(f"{self.format(_without_error_text(record))}\n".encode(errors="replace"))
        except Exception:  # A full disk must not fail the code that only wanted to report something.
            self.handleError(record)

    def _append(self, data: bytes) -> None:
        files = _oldest_first(self._home)
        files[-1].parent.mkdir(mode=0o700, exist_ok=True)
        with _locked(self._home):
            if files[-1].exists() and files[-1].stat().st_size + len(data) > LARGEST_FILE:
                for older, newer in pairwise(files):
                    with suppress(FileNotFoundError):
                        newer.replace(older)
            with os.fdopen(os.open(files[-1], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
                file.write(data)


def _without_error_text(record: logging.LogRecord) -> logging.LogRecord:
    """Returns a copy of a log record without the text of unexpected errors.

    An unexpected error may quote what someone wrote, and `forget` does not reach this file.
    """
    record = copy.copy(record)
    if isinstance(record.args, tuple):
        record.args = tuple(
            type(each).__name__ if isinstance(each, BaseException) and not _is_expected(each) else each
            for each in record.args
        )
    if record.exc_info and (error := record.exc_info[1]):
        # asyncio's further lines show the task, and with it the error's text.
        record.msg, record.args = record.getMessage().partition("\n")[0], None
        record.exc_info, record.exc_text = None, "".join(_traceback_lines(error, set())).rstrip()
    return record


def _is_expected(error: BaseException) -> bool:
    return isinstance(error, ClawbusError | OSError)


def _traceback_lines(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for inner in (error.__cause__ or error.__context__, *members):
        if inner and id(inner) not in seen:
            yield from _traceback_lines(inner, seen)
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    yield f"{type(error).__name__}: {error}\n" if _is_expected(error) else f"{type(error).__name__}\n"


def read_lines(home: Home, last: int, *, follow: bool) -> Iterator[str]:
    """Yields the last lines, across rotations; with `follow`, then each new one, for ever."""
    place = (0, 0)
    wanted: int | None = last
    while True:
        lines: deque[bytes] = deque(maxlen=wanted)
        with suppress(FileNotFoundError), _locked(home), ExitStack() as stack:
            files = [stack.enter_context(path.open("rb")) for path in _oldest_first(home) if path.exists()]
            for file in _from_place(files, *place):
                lines.extend(file)
                place = (os.fstat(file.fileno()).st_ino, file.tell())
        yield from (line.decode(errors="replace").removesuffix("\n") for line in lines)
        if not follow:
            return
        wanted = None
        time.sleep(POLL_SECONDS)


def _from_place(files: Sequence[BinaryIO], inode: int, offset: int) -> list[BinaryIO]:
    for index, file in enumerate(files):
        status = os.fstat(file.fileno())
        if status.st_ino == inode:
            file.seek(offset if offset <= status.st_size else 0)
            return list(files[index:])
    return list(files)


def _oldest_first(home: Home) -> list[Path]:
    file = home.gateway_log
    return [*(file.with_name(f"{file.name}.{number}") for number in range(OLDER_FILES, 0, -1)), file]


@contextmanager
def _locked(home: Home) -> Iterator[None]:
    folder = os.open(home.gateway_log.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        # A child that was forked meanwhile shares the descriptor, so closing alone might not let go.
        fcntl.flock(folder, fcntl.LOCK_UN)
        os.close(folder)
