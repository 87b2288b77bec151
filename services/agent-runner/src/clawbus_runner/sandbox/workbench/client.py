"""The runner's side of a workbench."""

import socket

from clawbus_common.home.paths import Home


async def dial(home: Home, agent_id: str, port: int) -> socket.socket | None:
    """Connects to a port on an agent's own loopback. Returns None if nothing listens there."""
    return None
