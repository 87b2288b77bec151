"""Sends a request to a server that an agent has started on its workbench's own loopback."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager

import httpcore2
import httpx2

Dial = Callable[[int], Awaitable[socket.socket | None]]
"""Connects to a port of the workbench, or returns None if nothing listens there."""


async def send_over(connected: socket.socket, request: httpx2.Request) -> httpx2.Response:
    """Sends a plain HTTP request over a socket, which is closed with the response."""
    url = request.url
    target = httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
    connection = httpcore2.AsyncHTTP11Connection(target.origin, _Stream(connected))
    with _as_httpx_errors():
        response = await connection.handle_async_request(
            httpcore2.Request(request.method, target, headers=request.headers.raw)
        )
    return httpx2.Response(response.status, headers=response.headers, stream=_Body(response, connection))


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, httpcore2.ProtocolError) as error:
        raise httpx2.ReadError(str(error)) from None


class _Stream(httpcore2.AsyncNetworkStream):
    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        self._socket = connected

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await asyncio.get_running_loop().sock_recv(self._socket, max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await asyncio.get_running_loop().sock_sendall(self._socket, buffer)

    async def aclose(self) -> None:
        self._socket.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpcore2.Response, connection: httpcore2.AsyncHTTP11Connection) -> None:
        self._response = response
        self._connection = connection

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            async for chunk in self._response.aiter_stream():
                yield chunk

    async def aclose(self) -> None:
        await self._connection.aclose()
