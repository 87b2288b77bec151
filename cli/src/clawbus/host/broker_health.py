"""Tells when the gateway's broker runs but no longer works.

After a write has failed on a full disk, NATS 2.10 turns JetStream off. Later releases go on answering, but store
nothing more in that stream until they are restarted.
"""

import asyncio
from pathlib import Path

from clawbus_common.bus.probe import probe
from clawbus_common.home.disk import MEGABYTE, disk_space

POLL_SECONDS = 0.5
LOOKS_BETWEEN_PROBES = 20
MOST_MISSED_PROBES = 6
"""Where the disk was never seen full, the broker may only be slow."""
LEAST_ROOM = 2 * MEGABYTE


async def wait_for_room(store: Path) -> bool:
    """Waits until the disk has room, and says whether it was full at first."""
    was_full = False
    while disk_space(store, LEAST_ROOM).low:
        was_full = True
        await asyncio.sleep(POLL_SECONDS)
    return was_full


async def until_stuck(url: str, token: str, store: Path) -> None:
    """Returns only while the disk has room, since a new broker needs some."""
    missed = 0
    while missed < MOST_MISSED_PROBES:
        for _ in range(LOOKS_BETWEEN_PROBES):
            await asyncio.sleep(POLL_SECONDS)
            if await wait_for_room(store) and await probe(url, token, store) != "works":
                return
        if (state := await probe(url, token, store)) == "cannot write":
            return
        missed = 0 if state == "works" else missed + 1
