"""One subscription to a chat's subject, shared by all in this process who wait on it.

With one each, 500 waiting callers would all decode each other's replies.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Generic, TypeVar

from nats.aio.msg import Msg

from clawbus_common.bus.log import BUS_ERRORS, Log

T = TypeVar("T")
Reader = Callable[[Log, Msg], Awaitable[tuple[Iterable[str], T] | None]]
"""Gives the ids of the messages that something is about, and the thing itself."""


class _Line(Generic[T]):
    def __init__(self, log: Log, subject: str, read: Reader[T]) -> None:
        self.receivers: dict[str, list[Callable[[T], None]]] = {}

        async def pass_on(heard: Msg) -> None:
            if found := await read(log, heard):
                ids, value = found
                for message_id in set(ids):
                    for receive in self.receivers.get(message_id, ()):
                        receive(value)

        self.opening = asyncio.create_task(log.client.subscribe(subject, cb=pass_on))


class SharedSubscriptions(Generic[T]):
    def __init__(self, read: Reader[T]) -> None:
        self._read = read
        self._lines: dict[tuple[Log, str], _Line[T]] = {}

    @asynccontextmanager
    async def connected(
        self, log: Log, subject: str, message_id: str, receive: Callable[[T], None]
    ) -> AsyncIterator[None]:
        key = log, subject
        line = self._lines[key] = self._lines.get(key) or _Line(log, subject, self._read)
        line.receivers.setdefault(message_id, []).append(receive)
        try:
            await asyncio.shield(line.opening)
            yield
        finally:
            line.receivers[message_id].remove(receive)
            if not line.receivers[message_id]:
                del line.receivers[message_id]
            if not line.receivers:
                del self._lines[key]
                with suppress(*BUS_ERRORS):
                    await (await line.opening).unsubscribe()
