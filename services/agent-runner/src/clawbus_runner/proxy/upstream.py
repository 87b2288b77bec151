"""Connects to a host that the gate has opened: directly, or through this machine's own proxy."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy

CONNECT_SECONDS = 8
PROXY_SECONDS = 30
BUFFER_BYTES = 256 * 1024
_KINDS = {
    "http": (ProxyType.HTTP, 80),
    "https": (ProxyType.HTTP, 443),
    "socks4": (ProxyType.SOCKS4, 1080),
    "socks4a": (ProxyType.SOCKS4, 1080),
    "socks5": (ProxyType.SOCKS5, 1080),
    "socks5h": (ProxyType.SOCKS5, 1080),
}


class Unreachable(Exception):
    """A host that is allowed did not answer. The message never quotes this machine's proxy's address."""


@dataclass(frozen=True)
class Target:
    """What a client asks for. The scheme is `https` for any tunnel."""

    scheme: str
    host: str
    port: int


@dataclass(frozen=True)
class Route:
    """The way to a target."""

    addresses: tuple[str, ...] = ()
    proxy: str | None = None
    """It is given the target's name: where one is needed, the local DNS often has no answer or a false one."""
    connected: socket.socket | None = None
    by_grant: bool = False
    """The way closes when the grant ends."""


@dataclass(frozen=True)
class Link:
    """An open connection."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    proxy_headers: list[tuple[bytes, bytes]] | None = None
    """Set if the other end is an HTTP proxy, which takes a request with a whole URL and these headers."""


async def connect(target: Target, route: Route, environment: Mapping[str, str], *, tunnel: bool) -> Link:
    """Opens a connection along a route. Raises `Unreachable`."""
    if route.connected:
        return Link(*await asyncio.open_connection(sock=route.connected, limit=BUFFER_BYTES))
    if route.proxy:
        try:
            async with asyncio.timeout(PROXY_SECONDS):
                return await _through(urlsplit(route.proxy), target, environment, tunnel)
        except (ValueError, KeyError):
            raise Unreachable("this machine's proxy setting is not valid") from None
        except ProxyError as error:
            raise Unreachable(f"this machine's proxy refused it, with code {error.error_code}") from None
        except (OSError, EOFError):
            raise Unreachable("this machine's proxy does not answer") from None
    cause = "the name does not resolve"
    for address in route.addresses:
        try:
            async with asyncio.timeout(CONNECT_SECONDS if address != route.addresses[-1] else PROXY_SECONDS):
                return Link(*await asyncio.open_connection(address, target.port, limit=BUFFER_BYTES))
        except OSError as error:
            cause = error.strerror or "it does not answer"
    raise Unreachable(cause)


async def _through(proxy: SplitResult, target: Target, environment: Mapping[str, str], tunnel: bool) -> Link:
    kind, usual_port = _KINDS[proxy.scheme]
    host, port = proxy.hostname or "", proxy.port or usual_port
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    tls = (
        ssl.create_default_context(cafile=environment.get("SSL_CERT_FILE"))
        if proxy.scheme == "https"
        else None
    )
    if kind == ProxyType.HTTP and not tunnel:
        # Many proxies allow a tunnel only to port 443.
        login = b"Basic " + base64.b64encode(f"{user}:{password}".encode())
        streams = await asyncio.open_connection(host, port, ssl=tls, limit=BUFFER_BYTES)
        return Link(*streams, [(b"Proxy-Authorization", login)] if user else [])
    client = Proxy(kind, host, port, user or None, password or None, rdns=True, proxy_ssl=tls)
    stream = await client.connect(target.host, target.port)
    return Link(stream.reader, stream.writer)
