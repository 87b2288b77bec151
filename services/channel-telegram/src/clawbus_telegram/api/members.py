"""Asks Telegram who can read a group. Only `bot_api` imports it.

A bot cannot list members. It can count them and ask about those whom it knows, and the rest are the others.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from http import HTTPStatus
from typing import Any

from aiogram.methods import GetChat, GetChatMember, GetChatMemberCount, TelegramMethod

from clawbus_common.access.own_groups import Membership
from clawbus_telegram.api.failures import Refused, Unavailable
from clawbus_telegram.api.updates import is_member

Call = Callable[[TelegramMethod[Any]], Awaitable[Any]]

# Whoever follows a channel can read its discussion group, and anyone nearby one that has a location.
OPENINGS = ("username", "active_usernames", "linked_chat_id", "location")


async def membership(call: Call, chat: str, known: Collection[str]) -> Membership:
    """Counts a group's members who are not among the `known` ids. Raises `CallFailed`."""

    async def if_supported(method: TelegramMethod[Any]) -> Any:
        try:
            return await call(method)
        except (Refused, Unavailable) as failure:
            # Some stand-ins for the Bot API lack these methods. There, only notices tell of a join.
            if failure.status != HTTPStatus.NOT_FOUND:
                raise

    async def is_in(person: str) -> bool:
        try:
            return is_member(await if_supported(GetChatMember(chat_id=chat, user_id=int(person))))
        except Refused:
            # Someone whom the group has never had. If it has, they count as one of the others, which is safe.
            return False

    about, count, *present = await asyncio.gather(
        if_supported(GetChat(chat_id=chat)),
        if_supported(GetChatMemberCount(chat_id=chat)),
        *map(is_in, known),
    )
    return Membership(
        others=max(0, count - sum(present)) if isinstance(count, int) else None,
        is_public=isinstance(about, dict) and any(map(about.get, OPENINGS)),
    )
