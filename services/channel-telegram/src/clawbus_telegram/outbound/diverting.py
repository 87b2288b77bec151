"""Sends to the owner's private chat what may no longer go to their group."""

from clawbus_common.access import own_groups
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.runtime.alerts import owners_address
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_telegram.api.failures import Refused
from clawbus_telegram.own_groups.guard import GroupGuard


async def divert_if_exposed(service: Service, guard: GroupGuard, record: Record, reply: ReplyReady) -> bool:
    """Sends a private reply to the owner instead, if its group is not theirs now, and returns whether it did.

    Raises `CallFailed` while Telegram cannot tell.
    """
    config = service.config.current
    if not own_groups.is_private(config, reply, record.origin):
        return False
    try:
        if await guard.is_owners(reply.to):
            return False
    except Refused:
        pass  # The bot is not in the group any more, or may not see who is.
    heading = tr("This was for the group {chat}, which does not count as your own now:", chat=reply.to.chat)
    diverted = {
        "id": f"diverted:{reply.id}",
        "to": owners_address(config),
        "in_reply_to": (),
        "text": f"{heading}\n\n{reply.text}",
    }
    # A copy of what has just been forgotten would never be erased.
    if await service.log.holds(record.seq):
        await service.log.send_reply(reply.model_copy(update=diverted), record.origin, since=record.seq)
    return True
