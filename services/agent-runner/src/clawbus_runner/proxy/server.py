"""Speaks HTTP to one client of the proxy: a CONNECT tunnel, or one plain request."""

import asyncio
import re
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import h11

from clawbus_common.bus.cancellation import stop
from clawbus_runner.proxy.gate import Gate, NoTicket, Refused
from clawbus_runner.proxy.tickets import Ticket, ticket_in
from clawbus_runner.proxy.tls_names import read_hello
from clawbus_runner.proxy.upstream import BUFFER_BYTES, Link, Target, Unreachable, connect
from clawbus_runner.web.addresses import authority, is_loopback, literal

HEAD_SECONDS = 30
LINGER_SECONDS = 600
RECHECK_SECONDS = 2
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_FOR_ONE_HOP = (
    b"connection",
    b"keep-alive",
    b"proxy-authorization",
    b"proxy-connection",
    b"upgrade",
    b"host",
)
_CLOSE = (b"Connection", b"close")


class Peer:
    """One side's connection, with the state of its HTTP."""

    def __init__(self, link: Link, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.link = link
        self.http = h11.Connection(role)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.link.reader.read(BUFFER_BYTES))
        return event

    async def send(self, event: h11.Event) -> None:
        self.link.writer.write(self.http.send(event) or b"")
        await self.link.writer.drain()


async def serve_client(gate: Gate, link: Link) -> None:
    """Serves a connection until either side ends it, or its grant ends."""
    client = Peer(link, h11.SERVER)
    with suppress(OSError, h11.ProtocolError):
        try:
            async with asyncio.timeout(HEAD_SECONDS):
                request = await client.receive()
            if not isinstance(request, h11.Request):
                return None
            target = _target(request)
        except (ValueError, h11.RemoteProtocolError):
            return await _fail(client, 400, "This proxy takes CONNECT host:port, or a whole http:// URL.")
        ticket = ticket_in(dict(request.headers).get(b"proxy-authorization", b""), gate.live.home)
        try:
            await _relay(gate, client, request, ticket, target)
        except NoTicket:
            await _fail(client, 407, f"{target.host} needs the credentials that are in $HTTPS_PROXY.")
        except Refused as refusal:
            await _fail(client, 403, str(refusal))
        except Unreachable as cause:
            await _fail(client, 502, f"Cannot reach {authority(target.host, target.port)}: {cause}.")


def _target(request: h11.Request) -> Target:
    tunnel = request.method == b"CONNECT"
    url = urlsplit(("https://" if tunnel else "") + request.target.decode("ascii"))
    host, port = (url.hostname or "").removesuffix("."), url.port if tunnel or url.port is not None else 80
    address = literal(host)
    if (
        not port
        or not (tunnel or url.scheme == "http")
        or not (address or _NAME.fullmatch(host))
        or "%" in host
    ):
        raise ValueError(request.target)
    return Target(url.scheme, str(address or host), port)


async def _fail(client: Peer, status: int, text: str) -> None:
    body = f"{text}\n".encode()
    headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), _CLOSE]
    if status == 407:
        headers.append((b"Proxy-Authenticate", b'Basic realm="Clawbus"'))
    # Of a refused tunnel, most programs show only the status line.
    await client.send(
        h11.Response(status_code=status, headers=headers, reason=text.encode("ascii", "replace"))
    )
    await client.send(h11.Data(body))


async def _relay(
    gate: Gate, client: Peer, request: h11.Request, ticket: Ticket | None, target: Target
) -> None:
    tunnel = request.method == b"CONNECT"
    route = await gate.route(ticket, target)
    link = await connect(target, route, gate.live.environment, tunnel=tunnel)
    try:
        if tunnel:
            await client.receive()
            await client.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
            up, down = _send_through(client, link, target), _pipe(link, client.link)
        else:
            server = Peer(link, h11.CLIENT)
            await server.send(_for_server(request, target, link))
            up, down = _send_body(client, server), _return_response(server, client)
        watching = [_while_granted(gate, ticket, target)] if ticket and route.by_grant else []
        await _until_first_ends(down, _then_wait(up, link), *watching)
    finally:
        link.writer.transport.abort()


async def _until_first_ends(*steps: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(step) for step in steps]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*ended)
    finally:
        await stop(*(task for task in tasks if not task.done()))


async def _then_wait(sending: Coroutine[Any, Any, None], server: Link) -> None:
    """Passes on the end of what the client sends. The answer may still be on its way, even after a failure."""
    with suppress(OSError):
        await sending
    if server.writer.can_write_eof() and not server.writer.is_closing():
        server.writer.write_eof()
    elif not server.writer.is_closing():
        return
    await asyncio.sleep(LINGER_SECONDS)


async def _while_granted(gate: Gate, ticket: Ticket, target: Target) -> None:
    while True:
        await asyncio.sleep(RECHECK_SECONDS)
        if not await gate.grants(ticket, target):
            return


async def _pipe(source: Link, sink: Link) -> None:
    while (data := await source.reader.read(BUFFER_BYTES)) and not sink.writer.is_closing():
        sink.writer.write(data)
        await sink.writer.drain()


async def _send_through(client: Peer, server: Link, target: Target) -> None:
    """Passes a tunnel's data on, unless its TLS asks for another host than the one that was checked."""
    start, name = await read_hello(client.link.reader, client.http.trailing_data[0])
    if name and name != target.host and not is_loopback(target.host):
        server.writer.transport.abort()
    elif not server.writer.is_closing():
        server.writer.write(start)
        await _pipe(client.link, server)


def _for_server(request: h11.Request, target: Target, link: Link) -> h11.Request:
    """Returns the request with the checked host, however the client spelled it and whatever its Host said."""
    url = urlsplit(request.target.decode())
    host = authority(target.host, None if target.port == 80 else target.port)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return h11.Request(
        method=request.method,
        target=path if link.proxy_headers is None else f"http://{host}{path}",
        headers=[(b"Host", host.encode()), *_passed_on(request), *(link.proxy_headers or [])],
    )


def _passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    # With both kinds of length, the next hop could find a second request in the body.
    chunked = b"transfer-encoding" in dict(message.headers)
    dropped = (*_FOR_ONE_HOP, b"content-length") if chunked else _FOR_ONE_HOP
    return [*(header for header in message.headers.raw_items() if header[0].lower() not in dropped), _CLOSE]


async def _copy_body(source: Peer, sink: Peer) -> None:
    while isinstance(event := await source.receive(), h11.Data):
        await sink.send(event)
    await sink.send(h11.EndOfMessage())


async def _send_body(client: Peer, server: Peer) -> None:
    await _copy_body(client, server)
    # A further request has not been checked, so it is not passed on.
    while await client.link.reader.read(BUFFER_BYTES):
        pass


async def _return_response(server: Peer, client: Peer) -> None:
    try:
        while isinstance(response := await server.receive(), h11.InformationalResponse):
            await client.send(response)
    except (OSError, h11.RemoteProtocolError):
        response = None
    if not isinstance(response, h11.Response):
        raise Unreachable("it sent no valid answer")
    if response.status_code == 407:
        raise Unreachable("this machine's proxy refused it, with code 407")
    await client.send(
        h11.Response(status_code=response.status_code, headers=_passed_on(response), reason=response.reason)
    )
    await _copy_body(server, client)
