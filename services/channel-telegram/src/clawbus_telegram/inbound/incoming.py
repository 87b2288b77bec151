"""Turns a Telegram message into the event that every channel speaks."""

import re
from typing import TYPE_CHECKING

from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events.base import Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_telegram import CHANNEL
from clawbus_telegram.inbound.content import quoted_in, text_of

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import Message, User


def received(update_id: int, message: "Message", account: str, me: "User") -> MessageReceived | None:
    """Makes the `message.received` for a Telegram message, or `None` if no person said anything."""
    sender = _sender(message)
    text = text_of(message)
    if not sender or not text:
        return None
    command = re.compile(rf"^(/\w+)@{re.escape(me.username or '')}\b", re.IGNORECASE | re.ASCII)
    text, addressed = command.subn(r"\1", text)
    # Replies in an ordinary group carry a thread id too, and sending to that one fails.
    topic = message.message_thread_id if message.is_topic_message else None
    return MessageReceived(
        id=f"{CHANNEL}:{me.id}:{update_id}",
        native_id=str(message.message_id),
        address=telegram_address(account, str(message.chat.id), str(topic) if topic else None),
        chat_kind="direct" if message.chat.type == "private" else "group",
        sender=sender,
        text=text,
        quoted=quoted_in(message, me),
        mentioned=bool(addressed) or _names(message, me) or _replies_to(message, me),
    )


def _sender(message: "Message") -> Sender | None:
    if message.is_automatic_forward:
        return None
    # Someone who writes in the name of a group or a channel comes with a stand-in bot as `from`.
    if chat := message.sender_chat:
        return Sender(id=str(chat.id), name=chat.title or "")
    user = message.from_user
    return Sender(id=str(user.id), name=user.full_name) if user and not user.is_bot else None


def _names(message: "Message", me: "User") -> bool:
    """Whether the message mentions the bot."""
    if message.forward_origin:
        return False
    # Entities count in UTF-16 units.
    units = (message.text or message.caption or "").encode("utf-16-le", "surrogatepass")
    for entity in message.entities or message.caption_entities or ():
        marked = units[2 * entity.offset : 2 * (entity.offset + entity.length)].decode("utf-16-le", "replace")
        if entity.type == "mention" and marked.lower() == f"@{me.username}".lower():
            return True
        if entity.type == "text_mention" and entity.user and entity.user.id == me.id:
            return True
    return False


def _replies_to(message: "Message", me: "User") -> bool:
    earlier = message.reply_to_message
    # Every message in a topic counts as a reply to the notice that opened the topic.
    if not earlier or earlier.forum_topic_created:
        return False
    return bool(earlier.from_user and earlier.from_user.id == me.id)
