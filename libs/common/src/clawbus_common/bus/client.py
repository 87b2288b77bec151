"""A connection to NATS, on which no call loses a cancellation or runs into a planned restart of the broker."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import JetStreamContext

from clawbus_common.bus.cancellation import keep_cancellation
from clawbus_common.bus.planned_restart import RestartGate

P = ParamSpec("P")
T = TypeVar("T")

BUS_ERRORS = (nats.errors.Error, TimeoutError)
"""The broker is away or slow. Whatever was being done can be tried again."""
NoResponders = nats.errors.NoRespondersError
"""Nobody subscribes to the subject of a request."""
ConnectionClosed = nats.errors.ConnectionClosedError
BusMessage = Msg
"""What a subscriber receives: `subject`, `data`, `headers` and `reply`."""
Receiver = Callable[[BusMessage], Awaitable[None]]


class BusClient:
    """Publishes, requests and subscribes over core NATS, and gives access to JetStream.

    `store` is the folder of the gateway's own broker, which is the only one that has planned restarts.
    """

    def __init__(self, connection: Client, store: Path | None = None) -> None:
        self.connection = connection
        self._gate = RestartGate(connection, store) if store else None

    @property
    def is_connected(self) -> bool:
        return self.connection.is_connected

    @property
    def is_closed(self) -> bool:
        return self.connection.is_closed

    @property
    def reconnects(self) -> int:
        """How often the connection has come back. Subscribers miss what was published while it was away."""
        return self.connection.stats["reconnects"]

    @property
    def max_payload(self) -> int:
        """The most bytes that the server takes in one message."""
        return self.connection.max_payload

    def new_inbox(self) -> str:
        """Returns a subject that nobody else uses, on which to receive answers."""
        return self.connection.new_inbox()

    async def publish(
        self, subject: str, data: bytes = b"", reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        """Sends a message to whoever subscribes now, without waiting for a receipt."""
        await self.call(self.connection.publish, subject, data, reply, headers)

    async def request(
        self, subject: str, data: bytes = b"", timeout: float = 1, headers: dict[str, str] | None = None
    ) -> BusMessage:
        """Sends a message and returns the first answer. Raises `NoResponders` or `TimeoutError`."""
        await self.wait_for_restart()
        # In a task of its own: if nats-py swallowed our cancellation, it could go on waiting for hours.
        asking = asyncio.create_task(self.connection.request(subject, data, timeout, headers=headers))
        # Once we are cancelled nobody reads its failure, and asyncio would log it with a traceback.
        asking.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            return await asyncio.shield(asking)
        finally:
            asking.cancel()

    async def subscribe(self, subject: str, queue: str = "", cb: Receiver | None = None) -> Subscription:
        """Starts a subscription that the caller must end. `subscribed` does both."""
        return await keep_cancellation(self.connection.subscribe(subject, queue, cb))

    async def unsubscribe(self, subscription: Subscription) -> None:
        """Ends a subscription. A connection that is gone is no error."""
        with suppress(*BUS_ERRORS):
            await keep_cancellation(subscription.unsubscribe())

    @asynccontextmanager
    async def subscribed(
        self, subject: str, receive: Receiver | None = None, *, queue: str = ""
    ) -> AsyncIterator[Subscription]:
        """Subscribes for the length of a block.

        `receive` gets each message in turn; without it, iterate over the subscription's `messages`.
        Of the subscribers that name the same `queue`, only one gets each message.
        """
        subscription = await self.subscribe(subject, queue, receive)
        try:
            yield subscription
        finally:
            await self.unsubscribe(subscription)

    @asynccontextmanager
    async def answering(self, subject: str, answer: Callable[[bytes], bytes | None]) -> AsyncIterator[None]:
        """Answers each request on a subject for the length of a block."""

        async def respond(request: BusMessage) -> None:
            await self.publish(request.reply, answer(request.data) or b"")

        async with self.subscribed(subject, respond):
            yield

    async def flush(self, timeout: int = 10) -> None:
        """Returns once the server has received all that was sent, subscriptions included."""
        await keep_cancellation(self.connection.flush(timeout))

    async def close(self) -> None:
        await keep_cancellation(self.connection.close())

    def jetstream(self, timeout: float = 5) -> JetStreamContext:
        """Returns nats-py's JetStream interface, each call of which goes through `call`."""
        return self.guard(self.connection.jetstream(timeout=timeout))

    def guard(self, target: T) -> T:
        """Wraps a nats-py object, such as a bucket, so that each of its async methods goes through `call`."""
        return cast(T, _Guarded(self, target))

    async def call(self, method: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls into nats-py once any planned restart is over, and raises a cancellation that it swallows."""
        await self.wait_for_restart()
        return await keep_cancellation(method(*args, **kwargs))

    async def wait_for_restart(self) -> None:
        """Waits out a planned restart of the broker, if one is under way."""
        if self._gate:
            await self._gate.wait()


class _Guarded:
    """A proxy that passes the async methods of its target through `BusClient.call`."""

    def __init__(self, client: BusClient, target: object) -> None:
        self._client = client
        self._target = target

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        return partial(self._client.call, member) if inspect.iscoroutinefunction(member) else member
