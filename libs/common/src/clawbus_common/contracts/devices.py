"""A voice terminal as the services see it: its chat, and what the bridge does there for a runner."""

import re
from typing import Any

from clawbus_common.bus.rpc import Method
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.devices import Device
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Frozen, Sender
from clawbus_common.events.channel import MessageReceived

DEVICE_CHANNEL = "xiaozhi"
TOOL_SECONDS = 30
_UNCONFIGURED = Device()


def settings_of(config: Config, mac: str) -> Device:
    return config.terminals.devices.get(mac, _UNCONFIGURED)


def chat_of(config: Config, mac: str) -> Address:
    """The account is whom the device speaks for, so its next user hears nothing that was meant for the last."""
    return Address(channel=DEVICE_CHANNEL, account=settings_of(config, mac).person or "owner", chat=mac)


def said_in(config: Config, chat: Address, text: str = "") -> MessageReceived:
    return MessageReceived(
        id="",
        address=chat,
        sender=Sender(id=chat.account),
        text=text,
        agent_id=settings_of(config, chat.chat).agent_id,
        session_key=f"{DEVICE_CHANNEL}:{chat.chat}:{chat.account}",
    )


def language_at(config: Config, mac: str, said: str) -> str:
    """For what Clawbus itself says in answer."""
    if re.search("[\u4e00-\u9fff]", said):
        return "zh"
    return settings_of(config, mac).language or ("en" if said else config.language)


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
    """Served, as is `call_tool`, only while the device is connected."""
    return Method("terminal-bridge", f"tools.{subjects.chat(chat)}", DeviceToolsRequest, DeviceTools)


def call_tool(chat: Address) -> Method[DeviceCall, DeviceResult]:
    return Method("terminal-bridge", f"call.{subjects.chat(chat)}", DeviceCall, DeviceResult)


class FileToSave(Frozen):
    name: str
    blob: str


class FileSaved(Frozen):
    name: str
    folder: str
    is_desktop: bool


SAVE_FILE = Method("terminal-bridge", "save-file", FileToSave, FileSaved)
