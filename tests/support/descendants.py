"""Finds what a test has left running, without looking into the machine's other processes."""

import ctypes
import sys
from contextlib import contextmanager

import psutil

PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def adopting_orphans():
    """Keeps a process whose parent has ended among this one's descendants."""
    _set_subreaper(1)
    try:
        yield
    finally:
        _set_subreaper(0)


def _set_subreaper(value):
    if sys.platform == "linux":
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, value, 0, 0, 0) == 0


def started_here():
    """The processes that may have been started inside `adopting_orphans`. Only Linux can narrow them down."""
    if sys.platform == "linux":
        return psutil.Process().children(recursive=True)
    return list(psutil.process_iter())
