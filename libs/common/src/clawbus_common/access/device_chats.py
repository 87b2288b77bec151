"""A voice terminal as a chat: whom it speaks for, with which agent, and in which language."""

import re

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.devices import Device
from clawbus_common.events.base import Address, Sender
from clawbus_common.events.channel import MessageReceived

DEVICE_CHANNEL = "xiaozhi"
_UNCONFIGURED = Device()


def settings_of(config: Config, mac: str) -> Device:
    """Returns a device's entry in `terminals.devices`, or the defaults."""
    return config.terminals.devices.get(mac, _UNCONFIGURED)


def chat_of(config: Config, mac: str) -> Address:
    """Returns a device's chat.

    Its account is whom the device speaks for, so its next user hears nothing that was meant for the last.
    """
    return Address(channel=DEVICE_CHANNEL, account=settings_of(config, mac).person or "owner", chat=mac)


def said_in(config: Config, chat: Address, text: str = "") -> MessageReceived:
    """Returns a message from a device's user, still without an id."""
    return MessageReceived(
        id="",
        address=chat,
        sender=Sender(id=chat.account),
        text=text,
        agent_id=settings_of(config, chat.chat).agent_id,
        session_key=f"{DEVICE_CHANNEL}:{chat.chat}:{chat.account}",
    )


def language_at(config: Config, mac: str, said: str) -> str:
    """Returns the language for what Clawbus itself says in answer to these words."""
    if re.search("[\u4e00-\u9fff]", said):
        return "zh"
    return settings_of(config, mac).language or ("en" if said else config.language)
