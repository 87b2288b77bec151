"""What a runner can ask the bridge to do at a voice terminal."""

from typing import Any

from clawbus_common.bus.rpc import Method
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Frozen

TOOL_SECONDS = 30


class DeviceToolsRequest(Frozen):
    pass


class DeviceTools(Frozen):
    tools: tuple[dict[str, Any], ...]
    """As MCP lists them."""


class DeviceCall(Frozen):
    name: str
    arguments: dict[str, Any]


class DeviceResult(Frozen):
    result: dict[str, Any]
    """As MCP returns it."""


def list_tools(chat: Address) -> Method[DeviceToolsRequest, DeviceTools]:
    """Returns the method that lists a device's tools. Like `call_tool`, it is served only while that is connected."""
    return Method("terminal-bridge", f"tools.{subjects.chat(chat)}", DeviceToolsRequest, DeviceTools)


def call_tool(chat: Address) -> Method[DeviceCall, DeviceResult]:
    """Returns the method that runs one of a device's tools."""
    return Method("terminal-bridge", f"call.{subjects.chat(chat)}", DeviceCall, DeviceResult)


class FileToSave(Frozen):
    name: str
    blob: str


class FileSaved(Frozen):
    name: str
    folder: str
    is_desktop: bool


SAVE_FILE = Method("terminal-bridge", "save-file", FileToSave, FileSaved)
