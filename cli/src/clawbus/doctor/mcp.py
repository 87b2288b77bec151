"""Starts each MCP server, and asks for its tools."""

import asyncio

from clawbus.doctor.findings import Finding
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_runner.public import probe_mcp_server

PATIENCE_SECONDS = 20


async def check_mcp(config: LiveConfig, *, offline: bool) -> list[Finding]:

    servers = sorted(config.current.mcp.servers.items())
    return await asyncio.gather(*(_check(name, settings, config, offline) for name, settings in servers))


async def _check(name: str, settings: McpServer, config: LiveConfig, offline: bool) -> Finding:
    server = f"The MCP server {name}"
    if not settings.enabled:
        return Finding("mcp", "skipped", f"{server} is switched off.")
    if offline and not settings.command:
        return Finding("mcp", "skipped", f"{server} was not contacted.")
    found = await probe_mcp_server(name, settings, config, PATIENCE_SECONDS)
    if found is None:
        advice = "It may be hung, or still be downloading its program."
        return Finding("mcp", "warning", f"{server} gave no answer in {PATIENCE_SECONDS} s. {advice}")
    if not found.is_connected:
        return Finding("mcp", "error", f"{server} does not work. {found.problem}")
    offer = f"{server} offers {found.tools} {'tool' if found.tools == 1 else 'tools'}."
    problem = found.problem or ("" if found.tools else "Check its toolFilter.")
    return Finding("mcp", "warning" if problem else "ok", f"{offer} {problem}".strip())
