"""Sends a turn as server-sent events."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any, Protocol

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from clawbus_bridge.openai_api.drafts import DraftStream
from clawbus_bridge.openai_api.turns import OpenTurn
from clawbus_common.events.channel import ReplyReady
from clawbus_common.text.redaction import Redactor

KEEP_ALIVE_SECONDS = 5
UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}

Json = dict[str, Any]


class Dialect(Protocol):
    """One endpoint's events."""

    def opening(self) -> Iterable[Json]: ...

    def text(self, piece: str) -> Iterable[Json]: ...

    def closing(self, reply: ReplyReady) -> Iterable[Json]: ...


class EventStream(StreamingResponse):
    """A response that streams a turn in one endpoint's dialect, and stops listening when the caller leaves."""

    def __init__(self, turn: OpenTurn, dialect: Dialect, redactor: Redactor) -> None:
        self._turn = turn
        self._dialect = dialect
        self._drafts = DraftStream(redactor)
        super().__init__((), headers=turn.sent.headers() | UNBUFFERED, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        replying = asyncio.create_task(self._turn.reply())
        replying.add_done_callback(lambda _: self._turn.updates.put_nowait(None))
        self.body_iterator = frames = self._frames(replying)
        try:
            await super().__call__(scope, receive, send)
        finally:
            replying.cancel()
            await frames.aclose()
            await self._turn.close()

    async def _frames(self, replying: asyncio.Task[ReplyReady]) -> AsyncGenerator[str]:
        drafts, updates = self._drafts, self._turn.updates
        yield _framed(self._dialect.opening())
        written = monotonic()
        while not replying.done():
            if pieces := drafts.due(monotonic()):
                yield self._text(pieces)
                written = monotonic()
            elif monotonic() >= written + KEEP_ALIVE_SECONDS:
                yield ": keep-alive\n\n"
                written = monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    drafts.wait(monotonic()) or written + KEEP_ALIVE_SECONDS - monotonic()
                ):
                    heard = [await updates.get()]
                heard += (updates.get_nowait() for _ in range(updates.qsize()))
                for progress in filter(None, heard):
                    if pieces := drafts.hear(progress, monotonic()):
                        yield self._text(pieces)
                    elif progress.delay:
                        yield f": {' '.join(progress.text.split())}\n\n"
        reply = replying.result()
        if reply.failure:
            if reply.remarks:
                yield self._text(drafts.finish(reply.model_copy(update={"text": "\n\n".join(reply.remarks)})))
            reply = reply.model_copy(update={"text": reply.without(reply.remarks)})
        else:
            yield self._text(drafts.finish(reply))
            reply = reply.model_copy(update={"text": drafts.sent})
        yield _framed(self._dialect.closing(reply)) + "data: [DONE]\n\n"

    def _text(self, pieces: list[str]) -> str:
        return _framed(event for piece in pieces for event in self._dialect.text(piece))


def _framed(events: Iterable[Json]) -> str:
    # In ASCII, since some clients also end a line at U+2028.
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
