"""Keeps connections that have shown no token from using up sockets or memory. uvicorn limits neither."""

import asyncio
import resource
from contextlib import suppress
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from clawbus_bridge.http.errors import ApiError

MOST_UNTRUSTED = 1024
UNTRUSTED_SECONDS = 10
LARGEST_HEAD = 32 * 1024
MOST_PIPELINED = 16
OPEN_FILES = 8192
TRUST = "clawbus.trust"
"""In a request's scope: call it to let the request take as long as it needs."""


def head_too_large() -> ApiError:
    return ApiError(431, f"The URL and the headers are too large: the limit is {LARGEST_HEAD // 1024} KiB.")


def allow_enough_sockets() -> None:
    """Systems start a process with 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Connection(HttpToolsProtocol):
    _strangers: ClassVar[dict["Connection", None]] = {}
    """Those that never showed a token. The oldest makes way, so a newcomer always gets to show one."""
    _deadline: asyncio.TimerHandle | None = None
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._distrust()
        self._strangers[self] = None
        if len(self._strangers) > MOST_UNTRUSTED:
            oldest = next(iter(self._strangers))
            oldest._trust()
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._trust()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if len(self.pipeline) > MOST_PIPELINED:
            self.pipeline.clear()
            self.transport.abort()
        elif self._head_bytes > LARGEST_HEAD and not self.transport.is_closing():
            response = head_too_large().response
            head = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            self.transport.write(STATUS_LINE[431] + head + b"connection: close\r\n\r\n" + response.body)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self.scope[TRUST] = self._trust  # type: ignore[literal-required]
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self._distrust()
        super().on_response_complete()

    def handle_websocket_upgrade(self) -> None:
        # Its token is checked at once, and a refusal closes it.
        self._trust()
        super().handle_websocket_upgrade()

    def _trust(self) -> None:
        self._strangers.pop(self, None)
        if self._deadline:
            self._deadline.cancel()

    def _distrust(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(UNTRUSTED_SECONDS, self.transport.close)
