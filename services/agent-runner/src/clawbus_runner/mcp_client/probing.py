"""Starts a server once, to see whether it works."""

import asyncio
from dataclasses import dataclass

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_runner.mcp_client.hiding import shortfall
from clawbus_runner.mcp_client.server import SupervisedServer


@dataclass(frozen=True)
class Probe:
    """How one try at connecting went."""

    is_connected: bool
    tools: int
    problem: str | None
    shortfall: str | None
    """Where this system keeps its confinement from being whole."""


async def probe(name: str, settings: McpServer, config: LiveConfig, seconds: float) -> Probe | None:
    """Tries a server and stops it again. Returns `None` if it has neither worked nor failed in `seconds`."""
    tried, lacking = asyncio.Event(), await asyncio.to_thread(shortfall, settings, config)
    server = SupervisedServer(name, settings, config, tried.set, None)
    try:
        async with asyncio.timeout(seconds):
            await tried.wait()
        return Probe(server.is_connected, len(server.tools), server.problem, lacking)
    except TimeoutError:
        return None
    finally:
        server.stop()
        await asyncio.wait([server.task])
