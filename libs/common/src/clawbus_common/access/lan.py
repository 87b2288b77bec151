"""Where a device on the local network finds the gateway."""

import fcntl
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from clawbus_common.config.schema import Config
from clawbus_common.text.i18n import tr

GET_INTERFACE_ADDRESS = 0xC0206921 if sys.platform == "darwin" else 0x8915
VIRTUAL_INTERFACES = ("lo", "docker", "br-", "veth", "virbr", "tun", "utun", "tailscale", "wg")
PLACEHOLDER = "SERVER"


def device_host(config: Config, environment: Mapping[str, str]) -> tuple[str, str | None]:
    """Returns the `host:port` to give a device, and a hint if the owner has more to do or to know."""
    gateway = config.gateway
    if environment.get("CLAWBUS_LISTEN"):
        return f"{PLACEHOLDER}:{environment.get('CLAWBUS_PORT') or 18789}", tr(
            "For {placeholder}, put the address of the machine that runs the containers. "
            "CLAWBUS_BIND=0.0.0.0 in Compose's .env opens the port to your network.",
            placeholder=PLACEHOLDER,
        )
    if gateway.bind != "lan":
        return f"127.0.0.1:{gateway.port}", tr(
            "Only this machine can reach that address. For a device on your network, set "
            'gateway.bind to "lan" in clawbus.json, restart the gateway, and add the device again.'
        )
    # A home network is most often 192.168.x.x.
    if found := sorted(_addresses(), key=lambda address: not address.startswith("192.168.")):
        others = ", ".join(found[1:])
        hint = tr("This machine also has the address {addresses}.", addresses=others) if others else None
        return f"{found[0]}:{gateway.port}", hint
    return f"{PLACEHOLDER}:{gateway.port}", tr(
        "For {placeholder}, put this machine's address on your network.", placeholder=PLACEHOLDER
    )


def _addresses() -> Iterator[str]:
    """Yields the IPv4 address of each of this machine's real network interfaces."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            if not name.startswith(VIRTUAL_INTERFACES):
                with suppress(OSError):
                    answer = fcntl.ioctl(probe, GET_INTERFACE_ADDRESS, name.encode().ljust(256, b"\0"))
                    yield socket.inet_ntoa(answer[20:24])
