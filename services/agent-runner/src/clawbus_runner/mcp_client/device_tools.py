"""The tools of a turn at a voice device. A device describes and answers its own tools as an MCP server does."""

import asyncio
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from pydantic import ValidationError

from clawbus_common.bus.log import Log
from clawbus_common.config.sections.mcp import ToolFilter
from clawbus_common.contracts import devices
from clawbus_common.contracts.devices import (
    DeviceCall,
    DeviceTools,
    DeviceToolsRequest,
)
from clawbus_common.errors import ClawbusError
from clawbus_runner.mcp_client.names import tool_name
from clawbus_runner.mcp_client.servers import AnyArguments
from clawbus_runner.tools.builtin.device_message import MESSAGE, device_chat
from clawbus_runner.tools.tool import Output, Scope, Tool, ToolContext, ToolError

LISTING_SECONDS = 5


async def tools_for(scope: Scope, log: Log) -> list[Tool[Any]]:
    """Returns the device's `message` and, while it is connected, its own tools. Elsewhere there are none."""
    if not (chat := device_chat(scope)):
        return []
    own: list[Tool[Any]] = []
    if not scope.delegation:
        with suppress(ClawbusError):  # It is not connected.
            listed = await devices.list_tools(chat).call(log, DeviceToolsRequest(), timeout=LISTING_SECONDS)
            own = await asyncio.to_thread(_own_tools, listed.model_dump_json()) if listed.tools else []
    return [MESSAGE, *own]


@lru_cache(maxsize=32)
def _own_tools(listing: str) -> list[Tool[Any]]:
    import mcp.types

    from clawbus_runner.mcp_client.listing import usable

    described = []
    for each in DeviceTools.model_validate_json(listing).tools:
        with suppress(ValidationError):
            described.append(mcp.types.Tool.model_validate(each))
    named: dict[str, Tool[Any]] = {}
    for listed in usable(described, ToolFilter())[0]:
        name = tool_name("device", listed.name.removeprefix("self."), named)
        run = partial(_call, listed.name)
        named[name] = Tool(
            name, listed.description, AnyArguments, run, side_effects=True, parameters=listed.parameters
        )
    return list(named.values())


async def _call(name: str, arguments: AnyArguments, context: ToolContext) -> Output:
    from mcp.types import CallToolResult

    from clawbus_runner.mcp_client.results import output_of, readable

    call = DeviceCall(name=name, arguments=arguments.model_extra or {})
    method = devices.call_tool(context.reply_to)
    try:
        answer = await method.call(context.log, call, timeout=devices.TOOL_SECONDS + 5)
        return output_of(CallToolResult.model_validate(readable(answer.result)))
    except ValueError:
        raise ToolError("The device took the call, but its answer is not an MCP result.") from None
