"""The arguments and output of `clawbus mcp`."""

from typing import Annotated

import typer

from clawbus.commands.chat import AgentOption
from clawbus_common.errors import ClawbusError


def mcp(
    agent: AgentOption = None,
    caller: Annotated[str, typer.Option(help="A name that gives this client its own latest task.")] = "",
) -> None:
    """Serve run_task and task_status over MCP on standard input and output."""
    import asyncio

    from clawbus_bridge.public import serve_mcp
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.home.paths import Home

    config = LiveConfig(Home.from_environment())
    agent_id = agent and agent.lower()
    if agent_id and not config.current.agents.find(agent_id):
        raise ClawbusError(config.current.agents.unknown(agent_id))
    asyncio.run(serve_mcp(config, caller, agent_id))
