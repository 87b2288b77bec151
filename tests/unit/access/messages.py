"""Makes up Telegram messages for the access rules."""

from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events.base import Sender
from clawbus_common.events.channel import MessageReceived


def said(sender, text="hi", *, chat=None, account="default", thread=None, id_="m", **fields):
    return MessageReceived(
        id=id_,
        address=telegram_address(account, chat or sender, thread),
        chat_kind="group" if chat else "direct",
        sender=Sender(id=sender),
        text=text,
        **fields,
    )
