"""Moves more bytes than one NATS message holds between two processes, without storing them.

One side opens an inbox and names it in a call. The other fetches or sends the pieces through that inbox.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from clawbus_common.bus.client import BusClient

LARGEST_PIECE = 256 * 1024
PIECE_SECONDS = 10


@asynccontextmanager
async def offering(client: BusClient, data: bytes) -> AsyncIterator[str]:
    """Yields an inbox from which `fetch` gets these bytes."""
    inbox, piece = client.new_inbox(), _piece_size(client)
    async with client.answering(inbox, lambda start: data[int(start) : int(start) + piece]):
        yield inbox


async def fetch(client: BusClient, inbox: str, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        data += (await client.request(inbox, b"%d" % len(data), PIECE_SECONDS)).data
    return bytes(data)


@asynccontextmanager
async def collecting(client: BusClient, into: bytearray) -> AsyncIterator[str]:
    """Yields an inbox through which `send` adds to a buffer."""
    inbox = client.new_inbox()
    async with client.answering(inbox, into.extend):
        yield inbox


async def send(client: BusClient, inbox: str, data: bytes) -> None:
    piece = _piece_size(client)
    for start in range(0, len(data), piece):
        await client.request(inbox, data[start : start + piece], PIECE_SECONDS)


def _piece_size(client: BusClient) -> int:
    return min(LARGEST_PIECE, client.max_payload)
