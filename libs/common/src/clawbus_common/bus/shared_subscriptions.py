"""One subscription to a chat's subject, shared by all in this process who wait on it.

With one each, 500 waiting callers would all decode each other's replies.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Generic, TypeVar

from clawbus_common.bus.client import BUS_ERRORS, BusMessage
from clawbus_common.bus.log import Log

T = TypeVar("T")
Reader = Callable[[Log, BusMessage], Awaitable[tuple[Iterable[str], T] | None]]
"""Gives the ids of the messages that something is about, and the thing itself."""


class _SharedSubscription(Generic[T]):
    def __init__(self, log: Log, subject: str, read: Reader[T]) -> None:
        self.receivers: dict[str, list[Callable[[T], None]]] = {}

        async def dispatch(message: BusMessage) -> None:
            if found := await read(log, message):
                ids, value = found
                for message_id in set(ids):
                    for receive in self.receivers.get(message_id, ()):
                        receive(value)

        self.opening = asyncio.create_task(log.client.subscribe(subject, cb=dispatch))


class SharedSubscriptions(Generic[T]):
    """Decodes each message of a subject once, and passes it to those who wait on the message ids that it names."""

    def __init__(self, read: Reader[T]) -> None:
        self._read = read
        self._subscriptions: dict[tuple[Log, str], _SharedSubscription[T]] = {}

    @asynccontextmanager
    async def receiving(
        self, log: Log, subject: str, message_id: str, receive: Callable[[T], None]
    ) -> AsyncIterator[None]:
        """Calls `receive` with whatever the subject carries about this message, for the length of a block."""
        key = log, subject
        shared = self._subscriptions[key] = self._subscriptions.get(key) or _SharedSubscription(
            log, subject, self._read
        )
        shared.receivers.setdefault(message_id, []).append(receive)
        try:
            await asyncio.shield(shared.opening)
            yield
        finally:
            shared.receivers[message_id].remove(receive)
            if not shared.receivers[message_id]:
                del shared.receivers[message_id]
            if not shared.receivers:
                del self._subscriptions[key]
                with suppress(*BUS_ERRORS):
                    await log.client.unsubscribe(await shared.opening)
