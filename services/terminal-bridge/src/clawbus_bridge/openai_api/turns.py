"""Puts a request into the log, and finds it there again."""

import asyncio
import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fastapi import Request
from opentelemetry.trace import Span, SpanKind

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api.content import Upload
from clawbus_bridge.openai_api.pace import Pace
from clawbus_bridge.openai_api.question import Question, TurnBody
from clawbus_bridge.openai_api.targets import header
from clawbus_common.bus.log import BUS_ERRORS, Conflict, Log
from clawbus_common.bus.progress import Progress
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import Failure, MessageReceived, ReplyReady, TurnOptions
from clawbus_common.events.codec import Record
from clawbus_common.events.session import TurnEnded
from clawbus_common.home.disk import DiskFull
from clawbus_common.runtime.request_reply import Listener, listening, stored_reply
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import mark_failed, within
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


@dataclass
class ApiCall:
    """One HTTP request on its way into the log."""

    service: Service
    pace: Pace
    request: Request
    body: TurnBody
    details: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.key = self.request.headers.get("idempotency-key")
        self.id = uuid.UUID(subjects.token(self.key)) if self.key else uuid.uuid4()

    def session_name(self, prefix: str) -> str:
        """Names the session after the body's `user`, or else after this request."""
        user = self.body.user
        return f"{prefix}:{self.id}" if user in (None, "") else f"{prefix}-user:{user}"

    def is_own(self, session_key: str) -> bool:
        """Whether the session was made for this request, whose caller keeps none."""
        return session_key.endswith(str(self.id))

    def message(self, question: Question, agent_id: str | None, session_key: str) -> MessageReceived:
        """Builds the event for this request. Its id ends in its chat's subject, so that `find` needs no index."""
        # A keyed request is a chat of its own, so the log itself refuses a second one, however late.
        # So is one in the background, which is looked up again and again.
        background = bool(self.details.get("background"))
        chat = f"request:{self.id}" if self.key or background else session_key
        address = Address(channel=CHANNEL, chat=chat)
        return MessageReceived(
            id=f"resp_{self.id.hex[-16:]}{subjects.chat(address).partition('.')[2]}",
            address=address,
            sender=Sender(id="owner"),
            text=question.text,
            agent_id=agent_id,
            session_key=session_key,
            options=TurnOptions(
                model=header(self.request.headers, "model"),
                instructions=question.instructions,
                live=bool(self.body.stream) and not background,
                # A caller who keeps no session is a script, and will not come back with an answer.
                unattended=self.is_own(session_key),
                earlier=question.earlier,
                remarks="none" if question.wants_json else "all",
            ),
            details={**self.details, "model": self.body.model},
        )

    async def send(
        self, message: MessageReceived, uploads: tuple[Upload, ...], after: int | None = None
    ) -> OpenTurn:
        """Stores the message and its files, and starts to listen for the reply.

        With `after`, raises `Conflict` unless that is the chat's last message.
        """
        log, path = self.service.log, self.request.url.path
        attributes = {"http.request.method": "POST", "http.route": path}
        parent = self.request.headers.get("traceparent")
        # Requests in the background that keep no session count as one session.
        session = message.session_key or ""
        session = "" if self.details.get("background") and self.is_own(session) else session
        self.pace.sent(session)
        async with AsyncExitStack() as stack:
            span = stack.enter_context(
                self.service.tracer.span(f"POST {path}", parent, attributes, SpanKind.SERVER)
            )
            updates = asyncio.Queue[Progress | None]()
            # A message that was not confirmed may be stored all the same.
            with reaching_the_log(None if self.key else NO_RETRY):
                on_progress = updates.put_nowait if message.options.live else None
                listener = await stack.enter_async_context(listening(log, message, on_progress))
                origin = within(span, Origin(cause=message.id))
                if self.key:
                    record, is_repeat = await self._append_once(message, uploads, origin)
                else:
                    record, is_repeat = await _append(self.service, message, uploads, origin, after), False
            on_reply = partial(self.pace.answered, session)
            return OpenTurn(
                log, StoredRequest(record), listener, is_repeat, updates, span, stack.pop_all(), on_reply
            )

    async def _append_once(
        self, message: MessageReceived, uploads: tuple[Upload, ...], origin: Origin
    ) -> tuple[Record, bool]:
        """Stores a request that has an idempotency key, and also returns whether it was there already."""
        log, inbound, digest = self.service.log, subjects.inbound(message.address), await self._digest()
        message = message.model_copy(update={"details": {**message.details, "digest": digest}})
        # The files of a request that is refused would belong to no event, and so outlast its erasure.
        if not (uploads and await log.head(inbound)):
            try:
                return await _append(self.service, message, uploads, origin, 0), False
            except DiskFull:
                if not await log.head(inbound):
                    raise
            except Conflict:
                pass
        first, *_ = [record async for record in log.read(inbound)]
        if not (isinstance(first.event, MessageReceived) and first.event.details.get("digest") == digest):
            cause = tr("This Idempotency-Key was used for a different request. Use a new key.")
            raise ApiError(409, cause, code="idempotency_key_reused", headers=NO_RETRY)
        return first, True

    async def _digest(self) -> str:
        """Hashes what was asked, apart from how the answer travels."""
        asked = {k: v for k, v in (await self.request.json()).items() if not k.startswith("stream")}
        chosen = [header(self.request.headers, name) for name in ("agent-id", "session-key", "model")]
        return subjects.token(json.dumps([self.request.url.path, chosen, asked], sort_keys=True))


async def _append(
    service: Service, message: MessageReceived, uploads: tuple[Upload, ...], origin: Origin, after: int | None
) -> Record:
    log, inbound = service.log, subjects.inbound(message.address)
    # A file is stored for its chat and for its session, and saved in the workspace.
    require_room(service.config, 3 * sum(len(upload.data) for upload in uploads))
    if uploads:
        files = [await upload.stored(log.blobs, inbound) for upload in uploads]
        message = message.model_copy(update={"attachments": (*message.attachments, *files)})
    return await log.append(inbound, message, origin, after=after)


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
