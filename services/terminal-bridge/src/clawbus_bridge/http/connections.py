"""Keeps connections that have shown no token from using up sockets or memory. uvicorn limits neither."""

import asyncio
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, cast

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from clawbus_bridge.http.errors import ApiError
from clawbus_common.text.i18n import tr

MOST_UNTRUSTED = 1024
UNTRUSTED_SECONDS = 10
LARGEST_HEAD = 32 * 1024
MOST_PIPELINED = 16
OPEN_FILES = 8192
STATE_KEY = "clawbus.connection"


def head_too_large() -> ApiError:
    return ApiError(
        431,
        tr("The URL and the headers are too large: the limit is {limit} KiB.", limit=LARGEST_HEAD // 1024),
    )


def allow_enough_sockets() -> None:
    """Raises the limit of open files, which systems start at 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class LimitedConnection(asyncio.Protocol):
    """Stands between a socket and uvicorn's own protocol, and closes the socket when it passes a limit.

    It learns where requests begin from a parser of its own, and of their callers and their ends from the `Guard`.
    """

    _open: ClassVar[set["LimitedConnection"]] = set()
    _untrusted: ClassVar[dict["LimitedConnection", None]] = {}
    """Those that never showed a token. The oldest makes way, so a newcomer always gets to show one."""

    def __init__(self, *, app_state: dict[str, Any], **options: Any) -> None:
        self._inner = AutoHTTPProtocol(app_state=app_state | {STATE_KEY: self}, **options)  # type: ignore[call-arg]
        self._parser = httptools.HttpRequestParser(self)
        self._deadline: asyncio.TimerHandle | None = None
        self._head_bytes = self._open_requests = self._trusted_requests = 0

    @staticmethod
    def of(scope: Scope) -> "LimitedConnection":
        """Returns the connection on which a request came."""
        return cast(LimitedConnection, scope["state"][STATE_KEY])

    @classmethod
    def abort_all(cls) -> None:
        for connection in list(cls._open):
            connection._abort()

    @contextmanager
    def trusted(self) -> Iterator[None]:
        """Lets a request take as long as it needs."""
        self._untrusted.pop(self, None)
        self._cancel_deadline()
        self._trusted_requests += 1
        try:
            yield
        finally:
            self._trusted_requests -= 1

    def request_ended(self) -> None:
        self._open_requests -= 1
        if self._transport.is_closing():
            # After an upgrade to WebSocket, `connection_lost` goes to another protocol.
            self._forget()
        elif not self._trusted_requests:
            self._start_deadline()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._inner.connection_made(transport)
        self._start_deadline()
        self._open.add(self)
        self._untrusted[self] = None
        if len(self._untrusted) > MOST_UNTRUSTED:
            next(iter(self._untrusted))._abort()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        # uvicorn's parser meets the same, and answers it.
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._parser.feed_data(data)
        if self._open_requests > 1 + MOST_PIPELINED:
            self._abort()
            return
        self._inner.data_received(data)
        if self._head_bytes > LARGEST_HEAD and not self._transport.is_closing():
            response = head_too_large().response
            head = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            status = b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
            self._transport.write(status + head + b"connection: close\r\n\r\n" + response.body)
            self._transport.close()

    def on_headers_complete(self) -> None:
        """Called by the parser, as `on_body` is."""
        self._head_bytes = 0
        self._open_requests += 1

    def on_body(self, _: bytes) -> None:
        self._head_bytes = 0

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self._inner.connection_lost(exc)

    def _start_deadline(self) -> None:
        self._cancel_deadline()
        self._deadline = asyncio.get_running_loop().call_later(UNTRUSTED_SECONDS, self._expire)

    def _cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    def _expire(self) -> None:
        if self._transport.get_protocol() is not self:
            self._forget()
        self._transport.close()

    def _abort(self) -> None:
        self._forget()
        self._transport.abort()

    def _forget(self) -> None:
        self._cancel_deadline()
        self._open.discard(self)
        self._untrusted.pop(self, None)
