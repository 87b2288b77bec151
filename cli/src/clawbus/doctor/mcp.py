"""Starts each MCP server, and asks for its tools."""

import asyncio

from clawbus.doctor.findings import Finding
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.text.i18n import tr, trn
from clawbus_runner.public import probe_mcp_server

TIMEOUT_SECONDS = 20


async def check_mcp(config: LiveConfig, *, offline: bool) -> list[Finding]:
    """Reports how many tools each MCP server offers, or why it does not work."""
    servers = sorted(config.current.mcp.servers.items())
    return await asyncio.gather(*(_check(name, settings, config, offline) for name, settings in servers))


async def _check(name: str, settings: McpServer, config: LiveConfig, offline: bool) -> Finding:

    if not settings.enabled:
        return Finding("mcp", "skipped", tr("The MCP server {name} is switched off.", name=name))
    if offline and not settings.command:
        return Finding("mcp", "skipped", tr("The MCP server {name} was not contacted.", name=name))
    found = await probe_mcp_server(name, settings, config, TIMEOUT_SECONDS)
    if found is None:
        advice = tr("It may be hung, or still be downloading its program.")
        return Finding(
            "mcp",
            "warning",
            tr(
                "The MCP server {name} gave no answer in {seconds} s. {advice}",
                name=name,
                seconds=TIMEOUT_SECONDS,
                advice=advice,
            ),
        )
    if not found.is_connected:
        return Finding(
            "mcp",
            "error",
            tr("The MCP server {name} does not work. {problem}", name=name, problem=found.problem),
        )
    offer = trn(
        "The MCP server {name} offers {count} tool.",
        "The MCP server {name} offers {count} tools.",
        found.tools,
        name=name,
    )
    problem = found.problem or ("" if found.tools else tr("Check its toolFilter."))
    problem = f"{problem} {found.shortfall or ''}".strip()
    return Finding("mcp", "warning" if problem else "ok", f"{offer} {problem}".strip())
