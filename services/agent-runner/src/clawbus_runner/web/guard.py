"""A transport that reaches only the public internet, the hosts that the owner has named and an agent's servers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network

import httpx2

from clawbus_common.errors import ClawbusError
from clawbus_runner.web.addresses import IpAddress, is_listed, is_loopback
from clawbus_runner.web.client import ProxyTransport
from clawbus_runner.web.own_servers import Dial, send_over
from clawbus_runner.web.proxies import port_of, proxy_for
from clawbus_runner.web.rules import NotPublic, Resolver, public_addresses


class PublicOnlyTransport(ProxyTransport):
    """Checks each request's addresses before it connects.

    `allowed` hosts skip the check. `stand_ins` are the private ranges with which a transparent proxy answers DNS.
    `dial` leads to the agent's own servers.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        allowed: Sequence[str],
        stand_ins: Sequence[IPv4Network | IPv6Network],
        resolve: Resolver,
        dial: Dial | None = None,
    ) -> None:
        super().__init__(environment)
        self._allowed = allowed
        self._stand_ins = stand_ins
        self._resolve = resolve
        self._dial = dial

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, host = request.url, request.url.raw_host.decode()
        dial = self._dial if url.scheme == "http" and is_loopback(host) else None
        if dial and (connected := await dial(port_of(url))):
            return await send_over(connected, request)
        # No other server may redirect to the agent's own.
        self._dial = None
        if any(is_listed(name, port_of(url), self._allowed) for name in (host, url.host)):
            return await super().handle_async_request(request)
        if dial:
            raise ClawbusError(f"No server of yours listens on port {port_of(url)}. {NotPublic(host)}")
        addresses = await public_addresses(host, self._stand_ins, self._resolve)
        if proxy_for(url, self._environment):
            # The proxy gets the name: where one is needed, the local DNS often has no answer or a false one.
            return await super().handle_async_request(request)
        if not addresses:
            raise httpx2.ConnectError("the name does not resolve")
        *earlier, last = addresses
        for address in earlier:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await self._send_to(address, request)
        return await self._send_to(last, request)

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
