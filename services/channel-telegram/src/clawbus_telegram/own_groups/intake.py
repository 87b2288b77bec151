"""What one bot's updates mean for the owner's own groups."""

from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from cachetools import LRUCache

from clawbus_common.access import own_groups
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events.channel import MessageReceived
from clawbus_common.runtime.service import Service
from clawbus_telegram.api.failures import CallFailed
from clawbus_telegram.own_groups.command import GroupCommand
from clawbus_telegram.own_groups.guard import GroupGuard, insiders

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import Message, Update


class GroupIntake:
    """Passes joins and `/group` on, and keeps others' words out of the owner's messages."""

    def __init__(self, service: Service, account: str, guard: GroupGuard, command: GroupCommand) -> None:
        self._config = service.config
        self._account = account
        self._guard = guard
        self._command = command
        self._seen_joins: LRUCache[int, bool] = LRUCache(1000)
        """An update comes with each poll until all before it are stored."""

    async def take_join(self, update: "Update") -> None:
        """Suspends a mark if the update says that someone else has joined its group."""
        if (join := update.join) and update.id not in self._seen_joins:
            await self._guard.joined(telegram_address(self._account, join.chat), join.people, join.time)
            self._seen_joins[update.id] = True

    async def take_message(self, message: MessageReceived, sent: datetime) -> bool:
        """Brings a group's mark up to date before its message is judged. Returns whether that is all it needs."""
        if await self._command.take(message, sent):
            return True
        if own_groups.is_marked(self._config.current, group := message.address):
            # Without a count the message goes on, and its answer waits for one.
            with suppress(CallFailed):
                if await self._guard.is_owners(group) and message.sender.id == group.chat:
                    await self._guard.warn_of_anonymous(group)
        return False

    def without_others(self, message: "Message") -> "Message":
        """Drops what a message in the owner's own group replies to, with its files, if someone else wrote that."""
        config, other = self._config.current, message.external_reply
        group = telegram_address(self._account, str(message.chat.id))
        if not own_groups.is_marked(config, group):
            return message
        if other and other.chat and other.chat.id == message.chat.id:
            # A reply to a message in another topic.
            author = getattr(other.origin, "sender_user", None)
        elif (earlier := message.reply_to_message) and not other:
            author = earlier.sender_chat or earlier.from_user
        else:
            return message
        if (author and str(author.id) in insiders(config)) or own_groups.is_suspended(
            config, self._config.home, group
        ):
            return message
        return message.model_copy(
            update=dict.fromkeys(("reply_to_message", "external_reply", "elsewhere", "quote"))
        )
