"""`POST /hooks/<name>`: lets another system wake an agent. The guard has checked the hook's own token."""

import math
import time
import uuid
from collections import defaultdict, deque
from typing import Annotated

from fastapi import APIRouter, Body, Header, Path
from pydantic import BaseModel, WithJsonSchema

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.http.routing import HOOK_TOKEN, IDEMPOTENCY_KEY, RawBodyRoute, errors
from clawbus_common.bus.log import BUS_ERRORS, Conflict
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import tr

WINDOW_SECONDS = 60


class HookCall(BaseModel):
    ok: bool
    id: str


def hook_routes(service: Service) -> APIRouter:
    router, hooks = APIRouter(route_class=RawBodyRoute, dependencies=[HOOK_TOKEN]), Hooks(service)

    @router.post(
        "/hooks/{name}",
        operation_id="callHook",
        summary="Wake an agent",
        status_code=202,
        response_description="Stored.",
        responses=errors(404, 409, 503, 507),
    )
    async def call_hook(
        name: Annotated[str, Path(description="A key of `hooks` in the config.")],
        body: Annotated[
            bytes,
            Body(media_type="text/plain", description="Any text, JSON too."),
            WithJsonSchema({"type": "string"}),
        ] = b"",
        key: Annotated[str, Header(alias="Idempotency-Key", description=IDEMPOTENCY_KEY)] = "",
    ) -> HookCall:
        return await hooks.call(name, body, key)

    return router


class Hooks:
    """Stores each call of a hook as a message, once for each idempotency key and within the hook's rate."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._recent = defaultdict[str, deque[float]](deque)

    async def call(self, name: str, body: bytes, key: str) -> HookCall:
        call_id = f"hook:{name}:{subjects.token(key or uuid.uuid4().hex)[:20]}"
        message = MessageReceived(
            id=call_id,
            # A chat of its own, so that a key holds for as long as the log does.
            address=Address(channel=subjects.HOOK_CHANNEL, account=name, chat=call_id),
            sender=Sender(id=name),
            text=body.decode("utf-8-sig", errors="replace"),
        )
        try:
            if not (key and await self._is_repeat(message)):
                require_room(self._service.config)
                self._count(name)
                await self._store(message)
        except BUS_ERRORS:
            raise ApiError(
                503, tr("The event log is not answering. Try again."), kind="server_error"
            ) from None
        return HookCall(ok=True, id=call_id)

    async def _store(self, message: MessageReceived) -> None:
        with self._service.tracer.span("hook", None) as span:
            origin = within(span, Origin(cause=message.id, trigger="hook"))
            try:
                await self._service.log.append(subjects.inbound(message.address), message, origin, after=0)
            except Conflict:
                await self._is_repeat(message)

    async def _is_repeat(self, message: MessageReceived) -> bool:
        """Whether the key has been used. Raises a 409 if that was with another body."""
        log = self._service.log
        earlier = await log.last(subjects.inbound(message.address))
        if earlier and isinstance(earlier.event, MessageReceived) and earlier.event != log.as_stored(message):
            raise ApiError(409, tr("This Idempotency-Key was used with another body. Use a new key."))
        return earlier is not None

    def _count(self, name: str) -> None:
        """Counts a call, or raises a 429 if the hook has had enough in the last minute."""
        hook = self._service.config.current.hooks.get(name)
        if hook is None:
            raise ApiError(404, tr("This hook has just left the config."))
        recent, now = self._recent[name], time.monotonic()
        while recent and recent[0] <= now - WINDOW_SECONDS:
            recent.popleft()
        if len(recent) >= hook.max_per_minute:
            raise ApiError(
                429,
                tr(
                    "This hook takes {max_per_minute} calls a minute (hooks.{name}.maxPerMinute).",
                    max_per_minute=hook.max_per_minute,
                    name=name,
                ),
                kind="rate_limit_error",
                headers={"Retry-After": str(math.ceil(recent[0] + WINDOW_SECONDS - now))},
            )
        recent.append(now)
