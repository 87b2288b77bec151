"""What a turn at a voice terminal has: the device's own tools, and a `message` that reaches the desktop."""

import asyncio
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.bus.log import Log
from clawbus_common.config.sections.mcp import ToolFilter
from clawbus_common.contracts import devices
from clawbus_common.contracts.devices import (
    DEVICE_CHANNEL,
    DeviceCall,
    DeviceTools,
    DeviceToolsRequest,
    FileToSave,
)
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address
from clawbus_common.runtime.service import is_ready
from clawbus_runner.mcp_client.names import tool_name
from clawbus_runner.mcp_client.servers import AnyArguments
from clawbus_runner.tools.builtin import message
from clawbus_runner.tools.tool import Output, Scope, Tool, ToolContext, ToolError

LISTING_SECONDS = 5
BRIDGE_PATIENCE_SECONDS = 30
SAVED = {
    "en": ("{name} is on your desktop.", "{name} is in the folder {folder}."),
    "zh": ("{name} 已保存到桌面。", "{name} 已保存到文件夹 {folder}。"),
}


def device_chat(scope: Scope) -> Address | None:
    chat = scope.delegation.root_chat if scope.delegation else scope.reply_to
    return chat if chat.channel == DEVICE_CHANNEL else None


async def tools_for(scope: Scope, log: Log) -> list[Tool[Any]]:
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


class DeviceMessage(message.MessageArguments):
    channel: SkipJsonSchema[str] = DEVICE_CHANNEL  # type: ignore[assignment]


async def _send(arguments: DeviceMessage, context: ToolContext) -> str:
    chat = device_chat(context)
    assert chat
    target = (arguments.target or "").lower()
    if arguments.channel == "telegram" or target not in ("", "desktop", "桌面", chat.chat):
        if not message.MESSAGE.available(context):
            raise ToolError("There is no Telegram chat to write to from here. Leave out target.")
        chosen = None if target == "telegram" else arguments.target
        return await message.send(arguments.model_copy(update={"target": chosen}), context)
    if arguments.media:
        return await _save(arguments.media, chat, context)
    if not arguments.message.strip():
        raise ToolError("Give message or media.")
    await message.queue(context, chat, arguments.message)
    return "The device says it now, or else when it is next woken."


async def _save(path: str, chat: Address, context: ToolContext) -> str:
    """The receipt is ours and not the caption, which was written before the outcome was known."""
    if context.audience != OWNER:
        raise ToolError("This device is not the owner's, so no file can be delivered from it.")
    log, config = context.log, context.config.current
    blob = await log.blobs.put(subjects.session(context.session_key), await message.read_media(path, context))
    # After a restart, a runner can be at work before the bridge is.
    for _ in range(BRIDGE_PATIENCE_SECONDS):
        if await is_ready(log, "terminal-bridge"):
            break
        await asyncio.sleep(1)
    saved = await devices.SAVE_FILE.call(log, FileToSave(name=PurePath(path).name, blob=blob))
    asked = context.state.turn.message.text if context.state.turn else ""
    on_desktop, elsewhere = SAVED[devices.language_at(config, chat.chat, asked)]
    receipt = on_desktop if saved.is_desktop else elsewhere
    await message.queue(context, chat, receipt.format(name=saved.name, folder=PurePath(saved.folder).name))
    return f"Saved as {saved.name} in {saved.folder}. The user is told so; do not repeat it."


MESSAGE = Tool(
    "message",
    "Put the file at media on the user's desktop, or say message aloud now. "
    'With target "telegram", send either to the owner\'s Telegram. Not for your final answer.',
    DeviceMessage,
    _send,
    side_effects=True,
)
