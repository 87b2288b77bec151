"""Gives a group's session what was said there since its last turn."""

from datetime import datetime

from clawbus_common.config.schema import Config
from clawbus_common.events.base import Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.events.messages import Aside
from clawbus_common.text.untrusted import untrusted
from clawbus_router.routing.headings import local_time
from clawbus_router.routing.routes import Route


def overheard_aside(config: Config, message: MessageReceived, to: Route, received: datetime) -> Aside:
    """Makes an aside of the lines that came with a message. An aside asks for no turn, and is never a command."""
    lines = (
        f"{line.time.astimezone(config.timezone):%a %H:%M} {line.name} (id {line.sender}): {line.text}"
        for line in message.overheard
    )
    return Aside(
        id=message.overheard_id,
        session_key=to.session_key,
        agent_id=to.agent_id,
        reply_to=message.address,
        sender=Sender(id=""),
        heading=f"{local_time(config, received)}, said earlier in the group and not to you",
        text=untrusted("\n".join(lines), "group"),
    )
