"""Sends a message for a caller who stays to hear the reply: an HTTP request or a terminal."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from clawbus_common.bus.client import BusMessage, ConnectionClosed
from clawbus_common.bus.log import BUS_ERRORS, Conflict, Log
from clawbus_common.bus.progress import Progress
from clawbus_common.bus.shared_subscriptions import SharedSubscriptions
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.events.codec import Record

RECHECK_SECONDS = 15


class DifferentMessage(ClawbusError):
    """The chat's one message is there already, and it is not this one."""


async def ask(
    log: Log,
    message: MessageReceived,
    origin: Origin,
    *,
    sole: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> ReplyReady:
    """Sends a message and returns the reply to it.

    With `sole`, the message is the only one of its chat, and sending it again gets the same reply.
    """
    async with listening(log, message, on_progress) as listener:
        since, is_repeat = await _submit(log, message, origin, sole)
        return await listener.reply(since, look_in_log=is_repeat)


async def stored_reply(log: Log, message: MessageReceived, since: int) -> ReplyReady | None:
    """Returns the reply, if the log has it by now. `since` is the message's sequence."""
    async with aclosing(log.read(subjects.outbound(message.address), after=since)) as records:
        async for record in records:
            if reply := _answer_to(message, record):
                return reply
    return None


def _answer_to(message: MessageReceived, record: Record) -> ReplyReady | None:
    reply = record.event
    return reply if isinstance(reply, ReplyReady) and message.id in reply.in_reply_to else None


async def _read_reply(log: Log, heard: BusMessage) -> tuple[Iterable[str], ReplyReady] | None:
    reply = (await log.decode(0, heard.subject, heard.data)).event
    return (reply.in_reply_to, reply) if isinstance(reply, ReplyReady) else None


async def _read_progress(_: Log, heard: BusMessage) -> tuple[Iterable[str], Progress]:
    progress = Progress.model_validate_json(heard.data)
    return (progress.cause,), progress


REPLIES = SharedSubscriptions[ReplyReady](_read_reply)
PROGRESS = SharedSubscriptions[Progress](_read_progress)


class Listener:
    """Waits for the reply to one message."""

    def __init__(self, log: Log, message: MessageReceived, replies: asyncio.Queue[ReplyReady]) -> None:
        self._log = log
        self._message = message
        self._replies = replies
        self._reconnects = log.client.reconnects

    async def reply(self, since: int, *, look_in_log: bool) -> ReplyReady:
        """Returns the reply once it comes.

        `since` is the message's sequence. Set `look_in_log` if it was sent before we began to listen.
        """
        log, quiet = self._log, 0
        while True:
            try:
                # The subscription is quick, but it misses what was sent while we were not connected.
                if look_in_log:
                    if reply := await stored_reply(log, self._message, since):
                        return reply
                    look_in_log, quiet = False, 0
                async with asyncio.timeout(1):
                    return await self._replies.get()
            except BUS_ERRORS:
                if log.client.is_closed:
                    raise ConnectionClosed from None
                quiet += 1
                if quiet >= RECHECK_SECONDS or self._reconnects != log.client.reconnects:
                    look_in_log, self._reconnects = True, log.client.reconnects


@asynccontextmanager
async def listening(
    log: Log, message: MessageReceived, on_progress: Callable[[Progress], None] | None = None
) -> AsyncIterator[Listener]:
    """Subscribes to a message's reply and progress. Enter it before the message is sent, to miss nothing."""
    replies, chat = asyncio.Queue[ReplyReady](), message.address
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(
            REPLIES.receiving(log, subjects.outbound(chat), message.id, replies.put_nowait)
        )
        if on_progress:
            await stack.enter_async_context(
                PROGRESS.receiving(log, subjects.live(chat), message.id, on_progress)
            )
        yield Listener(log, message, replies)


async def _submit(log: Log, message: MessageReceived, origin: Origin, sole: bool) -> tuple[int, bool]:
    """Stores the message, and returns its sequence and whether it had been sent before."""
    inbound = subjects.inbound(message.address)
    try:
        return (await log.append(inbound, message, origin, after=0 if sole else None)).seq, False
    except Conflict:
        first, *_ = [record async for record in log.read(inbound)]
        if first.event != log.as_stored(message):
            raise DifferentMessage from None
        return first.seq, True
