"""Waits for a call that may take hours, but not for a service that has died."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TypeVar

from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.service import is_ready
from clawbus_common.text.i18n import tr

T = TypeVar("T")

HELD_PING_SECONDS = 3
MISSED_PINGS = 10


async def while_alive(
    log: Log, service: str, call: Coroutine[None, None, T], ask_again: Callable[[], Coroutine[None, None, T]]
) -> T:
    """Returns the call's answer, and pings the service meanwhile.

    An answer that is sent while we are disconnected is lost, so after a reconnection `ask_again` takes over.
    """
    waiting = asyncio.create_task(call)
    missed, reconnects = 0, log.client.reconnects
    try:
        while not (await asyncio.wait([waiting], timeout=1))[0]:
            missed = 0 if await _answers_a_ping(log, service) else missed + 1
            if missed >= MISSED_PINGS:
                raise ClawbusError(tr("The {service} service stopped answering.", service=service))
            if not missed and reconnects != (reconnects := log.client.reconnects):
                waiting.cancel()
                waiting = asyncio.create_task(ask_again())
        return waiting.result()
    finally:
        waiting.cancel()


async def _answers_a_ping(log: Log, service: str) -> bool:
    """Pings with a time limit, since a planned restart holds a ping back, for minutes if the gateway dies in it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(HELD_PING_SECONDS):
            return await is_ready(log, service)
    return False
