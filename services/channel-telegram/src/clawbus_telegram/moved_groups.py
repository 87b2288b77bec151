"""Records that a group has a new id, as on becoming a Telegram supergroup, so that it stays the same group.

One line in the config ties the two ids. Rules and bindings match either, and the session and the audience keep
the first, so history, memory, budget and reminders need no moving.
"""

import asyncio
import logging

from clawbus_common.config.editing import set_value
from clawbus_common.config.schema import Config
from clawbus_common.config.source import ConfigError, dotted
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.runtime.service import Service

logger = logging.getLogger(__name__)


async def record_move(service: Service, old: Address, new_chat: str) -> None:
    """Writes a group's new id into the config, after which `Channels.current_address` gives it. It may be
    repeated.
    """
    config = service.config.current
    if new_chat in config.channels.ids_of(old) or not await _matters(service, config, old):
        return
    key = ("channels", old.channel, "movedGroups", old.chat)
    try:
        await asyncio.to_thread(set_value, service.config.home, key, new_chat)
        logger.info("The group %s is now %s.", old.chat, new_chat)
    except (ConfigError, OSError) as error:
        logger.error('A group has a new id. Set %s to "%s" by hand. %s', dotted(key), new_chat, error)


async def _matters(service: Service, config: Config, group: Address) -> bool:
    """Whether the config or the log knows the group. Strangers could otherwise fill the config with their own."""
    bot = config.channels.account_of(group)
    return bool(
        (bot and group.chat in bot.groups)
        or any(b.match.peer and b.match.peer.id == group.chat for b in config.bindings)
        or await service.log.head(subjects.inbound(group))
        or await service.log.head(subjects.outbound(group))
    )
