"""`POST /hooks/<name>`: lets another system wake an agent. The guard has checked the hook's own token."""

import math
import time
import uuid
from collections import defaultdict, deque

from fastapi import Request
from fastapi.responses import JSONResponse

from clawbus_bridge.http.errors import ApiError
from clawbus_common.bus.log import BUS_ERRORS, Conflict
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within

WINDOW_SECONDS = 60


class Hooks:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._recent = defaultdict[str, deque[float]](deque)

    async def call(self, name: str, request: Request) -> JSONResponse:
        key = request.headers.get("idempotency-key")
        call_id = f"hook:{name}:{subjects.token(key or uuid.uuid4().hex)[:20]}"
        message = MessageReceived(
            id=call_id,
            # A chat of its own, so that a key holds for as long as the log does.
            address=Address(channel=subjects.HOOK_CHANNEL, account=name, chat=call_id),
            sender=Sender(id=name),
            text=(await request.body()).decode("utf-8-sig", errors="replace"),
        )
        try:
            if not (key and await self._is_repeat(message)):
                require_room(self._service.config)
                self._count(name)
                await self._store(message)
        except BUS_ERRORS:
            raise ApiError(503, "The event log is not answering. Try again.", kind="server_error") from None
        return JSONResponse({"ok": True, "id": call_id}, 202)

    async def _store(self, message: MessageReceived) -> None:
        with self._service.tracer.span("hook", None) as span:
            origin = within(span, Origin(cause=message.id, trigger="hook"))
            try:
                await self._service.log.append(subjects.inbound(message.address), message, origin, after=0)
            except Conflict:
                await self._is_repeat(message)

    async def _is_repeat(self, message: MessageReceived) -> bool:
        log = self._service.log
        earlier = await log.last(subjects.inbound(message.address))
        if earlier and isinstance(earlier.event, MessageReceived) and earlier.event != log.as_stored(message):
            raise ApiError(409, "This Idempotency-Key was used with another body. Use a new key.")
        return earlier is not None

    def _count(self, name: str) -> None:
        hook = self._service.config.current.hooks.get(name)
        if hook is None:
            raise ApiError(404, "This hook has just left the config.")
        recent, now = self._recent[name], time.monotonic()
        while recent and recent[0] <= now - WINDOW_SECONDS:
            recent.popleft()
        if len(recent) >= hook.max_per_minute:
            raise ApiError(
                429,
                f"This hook takes {hook.max_per_minute} calls a minute (hooks.{name}.maxPerMinute).",
                kind="rate_limit_error",
                headers={"Retry-After": str(math.ceil(recent[0] + WINDOW_SECONDS - now))},
            )
        recent.append(now)
