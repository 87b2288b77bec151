"""How many requests may be open, and how much memory their bodies may hold."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from clawbus_bridge.http.errors import ApiError, too_many
from clawbus_common.text.i18n import tr

Caller = Literal["owner", "hook", "anyone"]

MOST_OPEN: dict[Caller, int] = {"owner": 1000, "hook": 256, "anyone": 256}
BODY_MEMORY = 128 * 2**20
SMALL_BODY = 64 * 1024
"""Takes no share of the memory, so that large bodies cannot keep ordinary messages out."""
MOST_VALUES = 100_000
BYTES_A_VALUE = 100
SILENT_SECONDS = 20
BODY_SECONDS = 300
JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class Capacity:
    """Counts the open requests of each kind of caller, and the memory that large bodies hold."""

    def __init__(self) -> None:
        self._open = Counter[Caller]()
        self._held = 0

    @contextmanager
    def slot(self, caller: Caller) -> Iterator[Callable[[int], None]]:
        """Holds a slot for one request.

        It yields a function: tell that how many bytes the body needs in all, before it takes them.
        """
        if self._open[caller] >= MOST_OPEN[caller]:
            raise too_many(tr("{limit:,} requests are open already.", limit=MOST_OPEN[caller]))
        share = 0

        def reserve(size: int) -> None:
            nonlocal share
            if size <= max(share, SMALL_BODY) or caller != "owner":
                return
            if self._held + size - share > BODY_MEMORY:
                raise too_many(
                    tr("Open requests already hold {limit} MiB of large bodies.", limit=BODY_MEMORY // 2**20)
                )
            self._held += size - share
            share = size

        self._open[caller] += 1
        try:
            yield reserve
        finally:
            self._open[caller] -= 1
            self._held -= share


async def read_body(receive: Receive, check_size: Callable[[int], None]) -> bytes:
    """Reads a whole body within the time limits. `check_size` gets its size so far, and may raise."""
    pieces, size, more = [], 0, True
    clock = asyncio.get_running_loop().time
    deadline = clock() + BODY_SECONDS
    while more:
        try:
            async with asyncio.timeout_at(min(clock() + SILENT_SECONDS, deadline)):
                message = await receive()
        except TimeoutError:
            cause = tr(
                "The body came too slowly: it may pause for {pause} s, and take {total} s.",
                pause=SILENT_SECONDS,
                total=BODY_SECONDS,
            )
            raise ApiError(408, cause, headers={"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        pieces.append(message.get("body", b""))
        size, more = size + len(pieces[-1]), message.get("more_body", False)
        check_size(size)
    return b"".join(pieces)


def replaying(body: bytes, receive: Receive) -> Receive:
    """Returns a `receive` that first gives the body that was read already."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def parsed_size(body: bytes) -> int:
    """Estimates a body's size as objects: `[],` is three bytes of JSON, and thirty times that in memory."""
    values = _separators(body)
    if values > MOST_VALUES and (values := _separators(JSON_STRING.sub(b"", body))) > MOST_VALUES:
        raise ApiError(
            413, tr("The body has too many JSON values: the limit is {limit:,}.", limit=MOST_VALUES)
        )
    return len(body) + values * BYTES_A_VALUE


def _separators(text: bytes) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")
