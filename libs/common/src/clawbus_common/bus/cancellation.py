"""Makes a cancellation take effect. `/stop`, a lost lease and a shutdown all rest on that.

Python 3.11's `asyncio.wait_for` drops a cancellation that arrives together with the result. Our code uses
`asyncio.timeout` instead, but libraries do not.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")

WIND_DOWN_SECONDS = 3.0


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancels tasks until they have ended. Once is not enough: a failure on the way out can take its place."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=WIND_DOWN_SECONDS)


async def keep_cancellation(call: Awaitable[T]) -> T:
    """Awaits a library's call, and raises `CancelledError` if the task was cancelled meanwhile."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        return await call
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError
