"""Tells when the gateway's broker runs but no longer works.

After a write has failed on a full disk, the server turns JetStream off.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

import nats

from clawbus_common.disk import MEGABYTE, disk_space
from clawbus_common.log import BUS_ERRORS

LOOK_SECONDS = 0.5
PROBE_SECONDS = 3
LOOKS_BETWEEN_PROBES = 20
MOST_MISSED_PROBES = 6
"""Where the disk was never seen full, the broker may only be slow."""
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
            if await wait_for_room(store) and not await _answers(url, token):
                return
        missed = 0 if await _answers(url, token) else missed + 1


async def _answers(url: str, token: str) -> bool:
    async def ignore(_: Exception) -> None:
        pass

    with suppress(*BUS_ERRORS, OSError):
        async with (
            asyncio.timeout(PROBE_SECONDS),
            await nats.connect(url, token=token, allow_reconnect=False, error_cb=ignore) as client,
        ):
            await client.jetstream().streams_info()
            return True
    return False
