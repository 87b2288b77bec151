"""Which processes run a home.

Each holds a record lock, and the kernel says who the holder is. Unlike a number in a file, that cannot
outlive the process, or come along with a copy of the home.
"""

import fcntl
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from clawbus_common.home.paths import Home

Claim = Literal["watcher", "gateway", "ready"]

# `struct flock`
if sys.platform == "darwin":
    LAYOUT, FIELDS = "qqihh", ("start", "length", "pid", "type", "whence")
else:
    LAYOUT, FIELDS = "hhqqi0q", ("type", "whence", "start", "length", "pid")


def claim(home: Home, name: Claim) -> bool:
    """Holds until this process ends. It must not ask for the `holder`: closing the file lets go."""
    descriptor = os.open(home.run / f"{name}.claim", os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return False
    return True


def holder(home: Home, name: Claim) -> int | None:
    """Returns the id of the process that holds a lock: None if none does, and 0 if it is in another container or
    host.
    """
    question = struct.pack(LAYOUT, *(fcntl.F_WRLCK if field == "type" else 0 for field in FIELDS))
    try:
        with (home.run / f"{name}.claim").open("rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, question)
    except FileNotFoundError:
        return None
    lock: dict[str, int] = dict(zip(FIELDS, struct.unpack(LAYOUT, answer), strict=True))
    return None if lock["type"] == fcntl.F_UNLCK else max(lock["pid"], 0)


@contextmanager
def sole_use(home: Home, refusal: Exception) -> Iterator[None]:
    """Keeps a gateway, and the commands that open its log without one, apart."""
    with home.gateway_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise refusal from None
        yield
