"""Gives a group's turn what was said there since the last one."""

from datetime import tzinfo

from clawbus_common.access.group_messages import Remark
from clawbus_common.events.messages import Aside, MessageAccepted
from clawbus_common.text.untrusted import untrusted


def aside_for(message: MessageAccepted, remarks: list[Remark], zone: tzinfo) -> Aside:
    """An aside asks for no turn and is never a command. It joins the history just before the message."""
    lines = (f"{r.time.astimezone(zone):%a %H:%M} {r.name} (id {r.sender}): {r.text}" for r in remarks)
    return Aside(
        id=f"{message.id}:overheard",
        session_key=message.session_key,
        agent_id=message.agent_id,
        reply_to=message.reply_to,
        sender=message.sender.model_copy(update={"id": "", "name": ""}),
        heading=f"{message.heading.partition(',')[0]}, said earlier in the group and not to you",
        text=untrusted("\n".join(lines), "group"),
    )
