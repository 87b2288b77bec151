"""Reaches a server over HTTP, and turns its failures into causes that a person can act on."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from clawbus_common.config.sections.mcp import McpServer
from clawbus_runner.mcp_client.frames import EVENT_END, frames
from clawbus_runner.mcp_client.messages import Messages, Streams
from clawbus_runner.web.client import web_client, why_unreachable


class Remote:
    def __init__(self, settings: McpServer, environment: Mapping[str, str], *, sse: bool) -> None:
        self._settings = settings
        self._environment = environment
        self._url = settings.url or ""
        self._sse = sse
        self.messages = Messages()
        self.status = 200
        """Of the latest answer that counts. The SDK's errors leave it out."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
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
        if self.status in (401, 403):
            oauth = " Clawbus cannot sign in with OAuth." if self._settings.auth else ""
            return (
                f"It refused the credentials (HTTP {self.status}).{oauth} Put a valid token in its `headers`."
            )
        if self.status >= 400:
            return f"It answered with HTTP {self.status}. Check its `url` and `transport`."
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
    """A response's body, with each message as `Messages` passes it on."""

    def __init__(self, response: httpx2.Response, messages: Messages) -> None:
        self._sent = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)
        self._is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        self._messages = messages

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for frame in frames(self._sent.aiter_bytes(), EVENT_END if self._is_events else None):
            message = await self._messages.for_sdk(frame, is_event=self._is_events)
            yield message + b"\n\n" if self._is_events else message

    async def aclose(self) -> None:
        await self._sent.aclose()
