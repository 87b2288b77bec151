"""Makes a cancellation take effect. `/stop`, a lost lease and a shutdown all rest on that."""

import asyncio
import sys
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")

WIND_DOWN_SECONDS = 3.0


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancels until they have ended: a failure on the way out can take a cancellation's place."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=WIND_DOWN_SECONDS)


def mend_wait_for() -> None:
    """Python 3.11's drops a cancellation that ties with the result, and every NATS request goes through it."""

    async def wait_for(fut: Awaitable[T], timeout: float | None) -> T:
        async with asyncio.timeout(timeout):
            return await fut

    if sys.version_info < (3, 12):
        asyncio.wait_for = wait_for  # type: ignore[assignment]
