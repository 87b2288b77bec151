"""The heading of a message, which tells the model when it was written and, in a group, by whom."""

from datetime import datetime

from clawbus_common.config.schema import Config
from clawbus_common.events.channel import MessageReceived


def heading_of(config: Config, message: MessageReceived, received: datetime) -> str:
    """Returns the heading of a person's message. Their name cannot close the bracket that it stands in."""
    if message.chat_kind != "group":
        return local_time(config, received)
    name = " ".join(message.sender.name.replace("]", " ").split())
    return f"{local_time(config, received)}, from {name} (id {message.sender.id})"


def local_time(config: Config, time: datetime) -> str:
    """Spells a time in the user's zone, as every heading begins."""
    return f"{time.astimezone(config.timezone):%a %Y-%m-%d %H:%M %Z}"
