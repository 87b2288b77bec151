"""Keeps a long-running process's memory small."""

import ctypes


def return_memory() -> None:
    """Gives freed memory back to the system. glibc keeps each thread's, which can add up to hundreds of megabytes."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
