"""Where the proxy listens. A workbench's holder imports this, so it uses no third-party package."""

from functools import cache
from pathlib import Path

from clawbus_common.home.paths import Home

PORT = 3128
"""On a workbench's own loopback."""


def proxy_socket(home: Home) -> Path:
    """Returns the proxy's socket. Machines that share a home have one each, and containers share their machine's."""
    return home.run / "proxy" / f"{_machine()}.sock"


@cache
def _machine() -> str:
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text()[:8] if boot_id.exists() else "local"
