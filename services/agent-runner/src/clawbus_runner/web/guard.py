"""A transport that reaches only the public internet and the hosts that the owner has named."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address

import httpx2

from clawbus_common.errors import ClawbusError
from clawbus_runner.web.addresses import IpAddress, is_listed, is_public, literal, may_be_public
from clawbus_runner.web.client import ProxyTransport
from clawbus_runner.web.proxies import port_of, proxy_for

Resolver = Callable[[str], Awaitable[Sequence[IpAddress]]]

MOST_ADDRESSES_TRIED = 4


class NotPublic(ClawbusError):
    """A request was refused because its host is private or local."""

    def __init__(self, host: str) -> None:
        super().__init__(
            f"Refused: {host} is a private or local address. "
            "The owner can allow it, for their own chats, in tools.web.fetch.allowHosts."
        )


async def system_resolver(name: str) -> list[IpAddress]:
    answers = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(answer[4][0]) for answer in answers))


class PublicOnlyTransport(ProxyTransport):
    """Checks each request's addresses before it connects.

    `allowed` hosts skip the check. `stand_ins` are the private ranges with which a transparent proxy answers DNS.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        allowed: Sequence[str],
        stand_ins: Sequence[IPv4Network | IPv6Network],
        resolve: Resolver,
    ) -> None:
        super().__init__(environment)
        self._allowed = allowed
        self._stand_ins = stand_ins
        self._resolve = resolve

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, host = request.url, request.url.raw_host.decode()
        if any(is_listed(name, port_of(url), self._allowed) for name in (host, url.host)):
            return await super().handle_async_request(request)
        if not may_be_public(host):
            raise NotPublic(host)
        addresses = await self._checked_addresses(host)
        if proxy_for(url, self._environment):
            # The proxy gets the name: where one is needed, the local DNS often has no answer or a false one.
            return await super().handle_async_request(request)
        if not addresses:
            raise httpx2.ConnectError("the name does not resolve")
        *earlier, last = addresses[:MOST_ADDRESSES_TRIED]
        for address in earlier:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await self._send_to(address, request)
        return await self._send_to(last, request)

    async def _checked_addresses(self, host: str) -> Sequence[IpAddress]:
        if (address := literal(host)) is not None:
            return [address]
        try:
            addresses = await self._resolve(host)
        except (OSError, UnicodeError):
            return []
        for address in addresses:
            stands_in = any(address in block for block in self._stand_ins)
            if not (is_public(address) or stands_in):
                raise NotPublic(host)
        return addresses

    async def _send_to(self, address: IpAddress, request: httpx2.Request) -> httpx2.Response:
        """Connects to the very address that was checked: a second look-up could give another."""
        pinned = httpx2.Request(
            request.method,
            request.url.copy_with(host=str(address)),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
        )
        return await self.route(None, request.url.host).handle_async_request(pinned)
