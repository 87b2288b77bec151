"""Splits a server's output into messages, in linear time and bounded memory, however long one is."""

import re
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass, field

LARGEST_HEAD = 32 * 1024 * 1024
LARGEST_TAIL = 64 * 1024
LINE_END = re.compile(rb"\n")
EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


@dataclass
class Frame:
    """The start and the end of one message. They overlap unless it is very long."""

    head: bytearray = field(default_factory=bytearray)
    tail: bytes = b""
    size: int = 0

    def add(self, data: bytes) -> None:
        self.head += data[: LARGEST_HEAD - len(self.head)]
        self.tail = (self.tail + data[-LARGEST_TAIL:])[-LARGEST_TAIL:]
        self.size += len(data)


async def frames(chunks: AsyncIterable[bytes], end: re.Pattern[bytes] | None) -> AsyncIterator[Frame]:
    """Yields the messages that `end` separates. Without `end`, the whole stream is one message."""
    frame, undecided = Frame(), b""
    async for chunk in chunks:
        *complete, rest = end.split(undecided + chunk) if end else [chunk]
        for data in complete:
            frame.add(data)
            yield frame
            frame = Frame()
        # The next chunk may finish an ending that this one begins.
        begun = len(rest[-3:]) - len(rest[-3:].rstrip(b"\r\n")) if end else 0
        frame.add(rest[: len(rest) - begun])
        undecided = rest[len(rest) - begun :]
    if frame.size:
        yield frame
