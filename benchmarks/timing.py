"""The benchmarks' stopwatch."""

import time
from collections.abc import Awaitable


async def timed(work: Awaitable[object]) -> float:
    """In milliseconds."""
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000
