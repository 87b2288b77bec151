"""The link that `clawbus dashboard` gives, with the address at which the user's browser finds the bridge."""

import os
import socket
import sys
import webbrowser

from clawbus.output import note
from clawbus_bridge.public import new_dashboard_link
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.text.i18n import tr

LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = ("0.0.0.0", "")


async def offer_link(config: LiveConfig, log: Log, *, open_browser: bool) -> None:
    """Prints a sign-in link, says how to reach it from elsewhere, and perhaps opens it."""
    link = await new_dashboard_link(log)
    host, port, name = link.host, str(link.port), socket.gethostname()
    if published := config.environment.get("CLAWBUS_PUBLISHED"):
        # In a container, what counts is where Compose publishes the port.
        host, _, port = published.rpartition(":")
        name = tr("this machine's address")
    url = f"http://{LOOPBACK if host in EVERY_ADDRESS else host}:{port}/dashboard/#/sign-in/{link.code}"
    print(url, flush=True)
    note(tr("The link signs in one browser, within {minutes} minutes.", minutes=link.minutes))
    if host in EVERY_ADDRESS:
        note(tr("On another device, put {name} in place of {loopback}.", name=name, loopback=LOOPBACK))
    elif host == LOOPBACK and not _has_desktop():
        note(
            tr(
                "From another computer, first forward the port: ssh -L {port}:{loopback}:{port} <this "
                "machine>",
                port=port,
                loopback=LOOPBACK,
            )
        )
    if open_browser and _has_desktop():
        webbrowser.open(url)


def _has_desktop() -> bool:
    """Says whether a graphical browser can open.

    Without one, Python would start a text browser, which cannot show the dashboard.
    """
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
