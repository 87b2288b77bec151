"""The Linux calls that Python does not wrap."""

import ctypes
import os

PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    """Calls a function of libc, and raises `OSError` if it fails."""
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def open_real(path: str) -> int | None:
    """Opens a path as a mere handle. Returns None if it is missing, or leads through a symlink.

    A command may have put one in the path since it was checked.
    """
    try:
        handle = os.open(path, os.O_PATH)
    except OSError:
        return None
    if path == "/proc/self" or os.readlink(f"/proc/self/fd/{handle}") == path:  # noqa: PTH115
        return handle
    os.close(handle)
    return None
