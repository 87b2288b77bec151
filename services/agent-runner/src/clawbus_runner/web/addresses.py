"""Tells which hosts and addresses are on the public internet. Nothing here touches the network."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

IpAddress = IPv4Address | IPv6Address

GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# Some Python releases call these global. The last is Azure's host agent.
SPECIAL = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16")]
LOCAL_DOMAINS = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa")
PLAIN_NAME = re.compile(r"([a-z0-9_-]+\.)+[a-z][a-z0-9_-]*")


def literal(host: str) -> IpAddress | None:
    """Returns the address that a host spells, in any of the ways that resolvers accept, such as 0x7f.1."""
    host = host.rstrip(".")
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))
    return None


def is_public(address: IpAddress) -> bool:
    """Says whether an address, or the IPv4 address that it wraps, is on the public internet."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address not in GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in block for block in SPECIAL)


def may_be_public(host: str) -> bool:
    """Says whether a host can be public, as far as can be told without asking DNS."""
    if (address := literal(host)) is not None:
        return is_public(address)
    name = host.lower().rstrip(".")
    return bool(PLAIN_NAME.fullmatch(name)) and not name.endswith(LOCAL_DOMAINS)


def is_loopback(host: str) -> bool:
    """Says whether a host means the machine that asks."""
    if (address := literal(host)) is not None:
        return address.is_loopback or address.is_unspecified
    return f".{host.lower().rstrip('.')}".endswith(".localhost")


def authority(host: str, port: int | None = None) -> str:
    """Returns a host, and its port if it has one, as a URL spells them."""
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def is_listed(host: str, port: int, entries: Iterable[str], *, subdomains: bool = False) -> bool:
    """Says whether a list covers a host.

    An entry is `*`, a range, an address, a name or `*.name`; the last three may end in `:port`.
    """
    host, address = host.lower().rstrip("."), literal(host)
    for entry in entries:
        entry = entry.strip().lower()
        if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", entry):
            if int(with_port[2]) != port:
                continue
            entry = with_port[1]
        name = entry.strip("[]").lstrip("*.").rstrip(".")
        if entry == "*":
            return True
        if address is not None:
            with suppress(ValueError):
                if address in ip_network(name, strict=False):
                    return True
        elif host == name or (name and (subdomains or entry[0] in "*.") and host.endswith(f".{name}")):
            return True
    return False
