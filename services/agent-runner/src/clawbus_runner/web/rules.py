"""The address rules that `web_fetch` and the workbench's proxy share."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address

from clawbus_common.errors import ClawbusError
from clawbus_runner.web.addresses import IpAddress, is_public, literal, may_be_public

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


async def addresses_of(host: str, resolve: Resolver) -> Sequence[IpAddress]:
    """Returns a host's addresses, or none if it does not resolve."""
    if (address := literal(host)) is not None:
        return [address]
    try:
        return await resolve(host)
    except (OSError, UnicodeError):
        return []


async def public_addresses(
    host: str, stand_ins: Sequence[IPv4Network | IPv6Network], resolve: Resolver
) -> Sequence[IpAddress]:
    """Returns the addresses to try for a host, or none if it does not resolve. Raises `NotPublic`.

    Connect to these very addresses, since a second look-up could give others. `stand_ins` are the private ranges
    with which a transparent proxy answers DNS.
    """
    if not may_be_public(host):
        raise NotPublic(host)
    addresses = await addresses_of(host, resolve)
    for address in addresses:
        if not (is_public(address) or any(address in block for block in stand_ins)):
            raise NotPublic(host)
    return addresses[:MOST_ADDRESSES_TRIED]
