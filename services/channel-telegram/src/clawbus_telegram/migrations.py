"""Telegram's two notices that a group has become a supergroup: one in the old chat, and one in the new."""

from typing import TYPE_CHECKING

from clawbus_common.events.base import Address
from clawbus_common.moved_groups import record_move
from clawbus_common.service import Service
from clawbus_telegram.incoming import CHANNEL

if TYPE_CHECKING:
    from clawbus_telegram.bot_api import Message


def old_and_new_id(message: "Message") -> tuple[int, int]:
    """The same twice, unless the message is such a notice."""
    return message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id


async def follow_migration(service: Service, account: str, message: "Message") -> None:
    old, new = old_and_new_id(message)
    if old != new:
        await record_move(service, Address(channel=CHANNEL, account=account, chat=str(old)), str(new))
