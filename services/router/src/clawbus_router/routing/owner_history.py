"""Finds the owner of a home that has not pinned one yet, by whom its log has treated as the owner.

Format 1 kept no pin, and its config may have been edited since it last ran.
"""

import logging
from contextlib import aclosing
from itertools import product

from clawbus_common.bus.log import Log
from clawbus_common.config.ownership import read_pin, settle_pin
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.runtime.service import Service

logger = logging.getLogger(__name__)


async def settle_owner(service: Service) -> None:
    """Pins the home's owner, unless that has been done."""
    config, home = service.config.current, service.config.home
    if (pin := read_pin(home)).is_settled:
        return
    people = pin.people or config.named_owners
    if not config.commands.owner_allow_from:
        telegram = config.channels.telegram
        ids = {*telegram.listed_people, *(person.removeprefix("telegram:") for person in people)} - {"*"}
        answered = [
            (await _answered_as_owner(service.log, Address(channel="telegram", account=bot, chat=id_)), id_)
            for bot, id_ in product(telegram.bots, ids)
        ]
        seq, latest = max(answered, default=(0, ""))
        if seq and f"telegram:{latest}" not in config.owners:
            people = (f"telegram:{latest}",)
            logger.info("%s stays the owner, as in the log.", *people)
    try:
        settle_pin(home, people)
    except OSError as error:
        logger.warning("Cannot note the owner: %s.", error)


async def _answered_as_owner(log: Log, chat: Address) -> int:
    """The sequence of the chat's last message if it was answered as the owner's, or else 0."""
    last = await log.last(subjects.inbound(chat))
    if not (last and isinstance(last.event, MessageReceived)):
        return 0
    async with aclosing(log.read(subjects.outbound(chat), after=last.seq)) as replies:
        async for reply in replies:
            if isinstance(reply.event, ReplyReady) and last.event.id in reply.event.in_reply_to:
                return last.seq if reply.origin.audience == OWNER else 0
    return 0
