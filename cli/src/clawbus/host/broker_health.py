"""Tells when the gateway's broker runs but no longer works.

After a write has failed on a full disk, NATS 2.10 turns JetStream off. Later releases go on answering, but store
nothing more in that stream until they are restarted.
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Literal

import nats
from nats.js.errors import APIError

from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.home.disk import MEGABYTE, disk_space

LOOK_SECONDS = 0.5
PROBE_SECONDS = 3
LOOKS_BETWEEN_PROBES = 20
MOST_MISSED_PROBES = 6
"""Where the disk was never seen full, the broker may only be slow."""
NO_SUCH_MESSAGE = 2**62
LEAST_ROOM = 2 * MEGABYTE


async def wait_for_room(store: Path) -> bool:
    """Whether there was none at first."""
    was_full = False
    while disk_space(store, LEAST_ROOM).low:
        was_full = True
        await asyncio.sleep(LOOK_SECONDS)
    return was_full


async def until_stuck(url: str, token: str, store: Path) -> None:
    """Returns only while the disk has room, since a new broker needs some."""
    missed = 0
    while missed < MOST_MISSED_PROBES:
        for _ in range(LOOKS_BETWEEN_PROBES):
            await asyncio.sleep(LOOK_SECONDS)
            if await wait_for_room(store) and await _probe(url, token, store) != "works":
                return
        if (state := await _probe(url, token, store)) == "cannot write":
            return
        missed = 0 if state == "works" else missed + 1


async def _probe(url: str, token: str, store: Path) -> Literal["works", "cannot write", "silent"]:
    async def ignore(_: Exception) -> None:
        pass

    with suppress(*BUS_ERRORS, OSError):
        async with (
            asyncio.timeout(PROBE_SECONDS),
            await nats.connect(url, token=token, allow_reconnect=False, error_cb=ignore) as client,
        ):
            jetstream = client.jetstream()
            for stream in await jetstream.streams_info():
                try:
                    # This changes nothing. A stream that has failed answers with that failure, which names a file.
                    await jetstream.delete_msg(stream.config.name or "", NO_SUCH_MESSAGE)
                except APIError as error:
                    if str(store) in (error.description or ""):
                        return "cannot write"
            return "works"
    return "silent"
