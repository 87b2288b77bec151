"""Reads Telegram's two notices that a group has become a supergroup: one in the old chat, and one in the new."""

from typing import TYPE_CHECKING

from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.runtime.service import Service
from clawbus_telegram.moved_groups import record_move

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import Message


def old_and_new_id(message: "Message") -> tuple[int, int]:
    """Returns a moving group's two ids, or the chat's id twice if the message is no such notice."""
    return message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id


async def follow_migration(service: Service, account: str, message: "Message") -> None:
    """Records the group's move, if the message is a notice of one."""
    old, new = old_and_new_id(message)
    if old != new:
        await record_move(service, telegram_address(account, str(old)), str(new))
