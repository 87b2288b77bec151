"""Telegram's two notices that a group has become a supergroup: one in the old chat, and one in the new."""

from typing import TYPE_CHECKING

from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.runtime.service import Service
from clawbus_telegram.inbound.moved_groups import record_move

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import Message


def old_and_new_id(message: "Message") -> tuple[int, int]:
    """The same twice, unless the message is such a notice."""
    return message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id


async def follow_migration(service: Service, account: str, message: "Message") -> None:
    old, new = old_and_new_id(message)
    if old != new:
        await record_move(service, telegram_address(account, str(old)), str(new))
