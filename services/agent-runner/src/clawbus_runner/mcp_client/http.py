"""Reaches a server over HTTP, and turns its failures into causes that a person can act on."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.text.i18n import tr
from clawbus_runner.mcp_client.frames import EVENT_END, frames
from clawbus_runner.mcp_client.messages import MessageFilter, Streams
from clawbus_runner.web.client import web_client, why_unreachable


class HttpTransport:
    """Connects by streamable HTTP or, with `sse`, by the older server-sent events."""

    def __init__(self, settings: McpServer, environment: Mapping[str, str], *, sse: bool) -> None:
        self._settings = settings
        self._environment = environment
        self._url = settings.url or ""
        self._sse = sse
        self.messages = MessageFilter()
        self.status = 200
        """The HTTP status of the latest answer that counts. The SDK's errors leave it out."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        """Connects for the length of the block, and yields the streams that the SDK's client takes."""
        if self._sse:
            async with sse_client(self._url, httpx_client_factory=self._client) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(self._url, http_client=client) as streams,
        ):
            yield streams

    def explain(self, error: Exception) -> str:
        """Words why the connection ended, with what to check."""
        if self.status in (401, 403):
            if self._settings.auth:
                return tr(
                    "It refused the credentials (HTTP {status}). Clawbus cannot sign in with OAuth. "
                    "Put a valid token in its `headers`.",
                    status=self.status,
                )
            return tr(
                "It refused the credentials (HTTP {status}). Put a valid token in its `headers`.",
                status=self.status,
            )
        if self.status >= 400:
            return tr("It answered with HTTP {status}. Check its `url` and `transport`.", status=self.status)
        if isinstance(error, httpx2.TransportError):
            return why_unreachable(error, httpx2.URL(self._url), self._environment)
        return str(error)

    def _client(
        self, headers: object = None, timeout: object = None, auth: object = None
    ) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            # A server may refuse streamable HTTP's optional GET and DELETE.
            if self._sse or response.request.method == "POST":
                self.status = response.status_code

        async def mark_lost_session(response: httpx2.Response) -> None:
            # The protocol gives this answer one meaning, which the SDK reports only if it finds no JSON in it.
            if response.status_code == 404 and "mcp-session-id" in response.request.headers:
                response.headers.pop("content-type", None)

        async def bound(response: httpx2.Response) -> None:
            response.stream = BoundedBody(response, self.messages)
            response.headers.pop("content-encoding", None)

        return web_client(
            self._environment,
            headers=self._settings.headers,
            timeout=httpx2.Timeout(10, read=None),
            event_hooks={"response": [note_status, mark_lost_session, bound]},
        )


class BoundedBody(httpx2.AsyncByteStream):
    """A response's body, with each message as `MessageFilter` passes it on."""

    def __init__(self, response: httpx2.Response, messages: MessageFilter) -> None:
        self._sent = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)
        self._is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        self._messages = messages

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for frame in frames(self._sent.aiter_bytes(), EVENT_END if self._is_events else None):
            message = await self._messages.for_sdk(frame, is_event=self._is_events)
            yield message + b"\n\n" if self._is_events else message

    async def aclose(self) -> None:
        await self._sent.aclose()
