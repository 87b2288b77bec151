"""`gateway`: lets the owner's agent look at Clawbus itself. It changes nothing."""

import json
from importlib.metadata import version
from typing import Any, Literal

from clawbus_common.config.loading import SECRET_NAME
from clawbus_common.runtime.service import SERVICES, is_ready
from clawbus_common.text.redaction import MARK
from clawbus_runner.tools.tool import Arguments, Tool, ToolContext


class GatewayArguments(Arguments):
    action: Literal["status", "config.get"] = "status"


async def inspect(arguments: GatewayArguments, context: ToolContext) -> str:
    config = context.config.current
    if arguments.action == "config.get":
        shown = _without_secrets(config.model_dump(mode="json", by_alias=True, exclude_unset=True))
    else:
        shown = {
            "version": version("clawbus"),
            "services": {name: "ready" if await is_ready(context.log, name) else "down" for name in SERVICES},
            "agents": {agent.id: config.model_chain(agent) for agent in config.agents.all},
            "telegramAccounts": list(config.channels.telegram.bots),
            "configProblem": context.config.problem,
        }
    return json.dumps(shown, ensure_ascii=False)


def _without_secrets(value: Any, hidden: bool = False) -> Any:
    """Hides secrets by their keys, since the redactor passes over short values and those under other names."""
    if isinstance(value, dict):
        return {
            key: _without_secrets(
                item, hidden or key in ("headers", "env", "args") or bool(SECRET_NAME.search(key))
            )
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(item, hidden) for item in value]
    if isinstance(value, str) and "://" in value:
        value = value.partition("?")[0]
    return MARK if hidden else value


GATEWAY = Tool(
    "gateway",
    "Read Clawbus's own status or config.",
    GatewayArguments,
    inspect,
    side_effects=False,
    available=lambda scope: scope.audience.kind == "owner",
)
