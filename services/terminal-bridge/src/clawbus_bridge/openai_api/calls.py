"""Turns an HTTP request into a message, and stores that in the log, once for each idempotency key."""

import asyncio
import json
import uuid
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fastapi import Request
from opentelemetry.trace import SpanKind

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api.content import Upload
from clawbus_bridge.openai_api.question import Question, TurnBody
from clawbus_bridge.openai_api.rate_limit import SessionRateLimiter
from clawbus_bridge.openai_api.targets import header
from clawbus_bridge.openai_api.turns import CHANNEL, NO_RETRY, OpenTurn, StoredRequest, reaching_the_log
from clawbus_common.bus.log import Conflict
from clawbus_common.bus.progress import Progress
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import MessageReceived, TurnOptions
from clawbus_common.events.codec import Record
from clawbus_common.home.disk import DiskFull
from clawbus_common.runtime.request_reply import listening
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import tr


@dataclass
class ApiCall:
    """One HTTP request on its way into the log."""

    service: Service
    pace: SessionRateLimiter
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
