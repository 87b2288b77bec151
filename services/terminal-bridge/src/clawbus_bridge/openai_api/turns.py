"""A request that is in the log: finding it again, waiting for its reply, and cancelling it."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from dataclasses import dataclass

from opentelemetry.trace import Span

from clawbus_bridge.http.errors import ApiError
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.progress import Progress
from clawbus_common.events import subjects
from clawbus_common.events.channel import Failure, MessageReceived, ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.session import TurnEnded
from clawbus_common.runtime.request_reply import Listener, listening, stored_reply
from clawbus_common.runtime.tracing import mark_failed
from clawbus_common.text.i18n import tr

CHANNEL = "http"
ID = re.compile(r"resp_[0-9a-f]{16}(?P<chat>[0-9a-f]{32})")
CANCEL_SECONDS = 30
# The turn has had its retries, and a client's own would each be a new turn.
NO_RETRY = {"x-should-retry": "false"}

FAILURES: dict[Failure, tuple[int, str]] = {
    "refused": (400, "invalid_request_error"),
    "model": (502, "provider_error"),
    "limit": (422, "limit_reached"),
    "stopped": (409, "stopped"),
    "budget": (402, "budget_exceeded"),
    "crash": (500, "server_error"),
}


@dataclass(frozen=True)
class StoredRequest:
    """A request that is in the log."""

    record: Record

    @property
    def message(self) -> MessageReceived:
        assert isinstance(self.record.event, MessageReceived)
        return self.record.event

    @property
    def created(self) -> int:
        return int(self.record.time.timestamp())

    def headers(self, reply: ReplyReady | None = None) -> dict[str, str]:
        key = (reply and reply.session_key) or self.message.session_key or ""
        return {"x-clawbus-session-key": key.encode().decode("latin-1"), "x-request-id": self.message.id}

    def error(self, reply: ReplyReady) -> ApiError:
        assert reply.failure
        status, kind = FAILURES[reply.failure]
        return ApiError(status, reply.text, kind=kind, code=kind, headers=self.headers(reply) | NO_RETRY)

    async def reply_so_far(self, log: Log) -> ReplyReady | None:
        """Returns the reply, if the log has it by now."""
        with reaching_the_log():
            reply = await stored_reply(log, self.message, self.record.seq)
            return reply and await self.with_all_usage(log, reply)

    async def with_all_usage(self, log: Log, reply: ReplyReady) -> ReplyReady:
        """Adds the usage of the turns that waited for delegated work, since the answer counts only its own."""
        is_own = reply.id in (f"reply:{self.message.id}", f"refusal:{self.message.id}")
        if is_own or reply.approval or not reply.session_key:
            return reply
        usage = reply.usage
        async with aclosing(log.read(subjects.session(reply.session_key), after=self.record.seq)) as records:
            async for record in records:
                if isinstance(end := record.event, TurnEnded) and record.origin.cause == self.message.id:
                    if not end.held:
                        break
                    usage += end.reply.usage
        return reply.model_copy(update={"usage": usage})


@dataclass
class OpenTurn:
    """A request whose reply is listened for, until `close`. The turn itself goes on whatever the caller does."""

    log: Log
    sent: StoredRequest
    listener: Listener
    is_repeat: bool
    updates: asyncio.Queue[Progress | None]
    span: Span | None
    resources: AsyncExitStack
    on_reply: Callable[[], None] = lambda: None

    async def reply(self) -> ReplyReady:
        reply = await self.listener.reply(self.sent.record.seq, look_in_log=self.is_repeat)
        self.on_reply()
        if reply.failure and self.span:
            mark_failed(self.span, reply.failure)
        with suppress(*BUS_ERRORS):
            reply = await self.sent.with_all_usage(self.log, reply)
        return reply

    async def answer(self) -> ReplyReady:
        """Waits for the whole reply, and raises its failure as an `ApiError`."""
        async with self.resources:
            with reaching_the_log(NO_RETRY):
                reply = await self.reply()
        if reply.failure:
            raise self.sent.error(reply)
        return reply

    async def close(self) -> None:
        await self.resources.aclose()


async def find(log: Log, response_id: str) -> StoredRequest | None:
    """Looks up a request by its response's id, which ends in the name of its chat's subject."""
    if not (shape := ID.fullmatch(response_id)):
        return None
    inbound = f"in.{CHANNEL}.{shape['chat']}"

    def is_it(record: Record) -> bool:
        return isinstance(record.event, MessageReceived) and record.event.id == response_id

    with reaching_the_log():
        if (last := await log.last(inbound)) and is_it(last):
            return StoredRequest(last)
        async with aclosing(log.read(inbound)) as records:
            async for record in records:
                if is_it(record):
                    return StoredRequest(record)
    return None


async def rejoin(log: Log, sent: StoredRequest) -> OpenTurn:
    """Listens again for the reply to a stored request."""
    stack = AsyncExitStack()
    with reaching_the_log():
        listener = await stack.enter_async_context(listening(log, sent.message))
    return OpenTurn(log, sent, listener, True, asyncio.Queue(), None, stack)


async def cancel(log: Log, sent: StoredRequest) -> ReplyReady:
    """Stops a request's turn, and returns its reply: that it was stopped, or its answer if that came first."""
    if reply := await sent.reply_so_far(log):
        return reply
    message = sent.message
    stop = MessageReceived(
        id=f"cancel:{message.id}",
        address=message.address,
        sender=message.sender,
        text=message.text.lstrip()[:200],
        agent_id=message.agent_id,
        session_key=message.session_key,
        cancels=message.id,
    )
    turn = await rejoin(log, sent)
    async with turn.resources:
        with reaching_the_log():
            await log.append(sent.record.subject, stop, sent.record.origin, key=stop.id)
            async with asyncio.timeout(CANCEL_SECONDS):
                return await turn.reply()


@contextmanager
def reaching_the_log(headers: dict[str, str] | None = None) -> Iterator[None]:
    """Turns a bus error into a 503 with these headers."""
    try:
        yield
    except BUS_ERRORS as error:
        cause = tr(
            "The event log did not confirm the request ({cause}). Try again.",
            cause=str(error) or tr("it timed out"),
        )
        raise ApiError(503, cause, kind="server_error", headers=headers) from None
