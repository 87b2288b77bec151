"""Where a device on the local network finds the gateway."""

import fcntl
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from clawbus_common.config.schema import Config

GET_INTERFACE_ADDRESS = 0xC0206921 if sys.platform == "darwin" else 0x8915
VIRTUAL = ("lo", "docker", "br-", "veth", "virbr", "tun", "utun", "tailscale", "wg")
UNKNOWN = "SERVER"


def device_host(config: Config, environment: Mapping[str, str]) -> tuple[str, str | None]:
    """`host:port`, and what the owner has yet to do."""
    gateway = config.gateway
    if environment.get("CLAWBUS_LISTEN"):
        return f"{UNKNOWN}:{environment.get('CLAWBUS_PORT') or 18789}", (
            f"For {UNKNOWN}, put the address of the machine that runs the containers. "
            "CLAWBUS_BIND=0.0.0.0 in Compose's .env opens the port to your network."
        )
    if gateway.bind != "lan":
        return f"127.0.0.1:{gateway.port}", (
            "Only this machine can reach that address. For a device on your network, set "
            'gateway.bind to "lan" in clawbus.json, restart the gateway, and add the device again.'
        )
    # A home network is most often 192.168.x.x.
    if found := sorted(_addresses(), key=lambda address: not address.startswith("192.168.")):
        others = f"This machine also has the address {', '.join(found[1:])}." if found[1:] else None
        return f"{found[0]}:{gateway.port}", others
    return f"{UNKNOWN}:{gateway.port}", f"For {UNKNOWN}, put this machine's address on your network."


def _addresses() -> Iterator[str]:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            if not name.startswith(VIRTUAL):
                with suppress(OSError):
                    answer = fcntl.ioctl(probe, GET_INTERFACE_ADDRESS, name.encode().ljust(256, b"\0"))
                    yield socket.inet_ntoa(answer[20:24])
