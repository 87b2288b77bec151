"""Finds out whether a NATS server can still store, over a connection of its own."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Literal

import nats
from nats.js.errors import APIError

from clawbus_common.bus.cancellation import keep_cancellation
from clawbus_common.bus.client import BUS_ERRORS

PROBE_SECONDS = 3
NO_SUCH_MESSAGE = 2**62

BrokerState = Literal["works", "cannot write", "silent"]


async def probe(url: str, token: str, store: Path) -> BrokerState:
    """Tries each stream of the server whose files are in `store`, and changes nothing."""
    with suppress(*BUS_ERRORS, OSError):
        async with asyncio.timeout(PROBE_SECONDS):
            return await keep_cancellation(_try_streams(url, token, store))
    return "silent"


async def _try_streams(url: str, token: str, store: Path) -> BrokerState:
    async def ignore(_: Exception) -> None:
        pass

    async with await nats.connect(url, token=token, allow_reconnect=False, error_cb=ignore) as client:
        jetstream = client.jetstream()
        for stream in await jetstream.streams_info():
            try:
                # A stream that has failed answers with that failure, which names a file.
                await jetstream.delete_msg(stream.config.name or "", NO_SUCH_MESSAGE)
            except APIError as error:
                if str(store) in (error.description or ""):
                    return "cannot write"
    return "works"
