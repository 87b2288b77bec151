"""Gives a group's session what was said there since its last turn."""

from datetime import datetime

from clawbus_common.config.schema import Config
from clawbus_common.events.base import OWNER, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.events.messages import Aside
from clawbus_common.text.untrusted import untrusted
from clawbus_router.routing.headings import local_time
from clawbus_router.routing.routes import Route


def overheard_aside(config: Config, message: MessageReceived, to: Route, received: datetime) -> Aside | None:
    """Makes an aside of the lines that came with a message. An aside asks for no turn, and is never a command.

    The owner's own group takes only the owner's lines. Others' may have waited since before it was marked.
    """
    lines = [
        f"{line.time.astimezone(config.timezone):%a %H:%M} {line.name} (id {line.sender}): {line.text}"
        for line in message.overheard
        if to.audience != OWNER or f"{message.address.channel}:{line.sender}" in config.owners
    ]
    if not lines:
        return None
    return Aside(
        id=message.overheard_id,
        session_key=to.session_key,
        agent_id=to.agent_id,
        reply_to=message.address,
        sender=Sender(id=""),
        heading=f"{local_time(config, received)}, said earlier in the group and not to you",
        text=untrusted("\n".join(lines), "group"),
    )
