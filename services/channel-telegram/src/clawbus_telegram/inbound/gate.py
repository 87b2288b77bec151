"""Applies the access rules to a message before it is stored, or anything is downloaded for it."""

import asyncio
import logging

from cachetools import TTLCache

from clawbus_common.access import own_groups, policy
from clawbus_common.access.pairing import Pairing
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.config.source import ConfigError
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_telegram.inbound.buffer import PendingUpdate
from clawbus_telegram.inbound.overheard import OverheardStore

logger = logging.getLogger(__name__)

MOST_WARNINGS_AN_HOUR = 20


class Gate:
    """Lets in those who may speak, pairs strangers, and keeps a group's other messages for its next turn."""

    def __init__(self, service: Service, overheard: OverheardStore) -> None:
        self._service = service
        self._overheard = overheard
        self._pairing = Pairing(service.config.home)
        self._redeeming = asyncio.Lock()
        self._warned: TTLCache[str, bool] = TTLCache(MOST_WARNINGS_AN_HOUR, 3600)

    async def admits(self, message: MessageReceived, first: PendingUpdate) -> bool:
        """Whether to store the message. If not, all that it needs has been done: confirm it and go on.

        Call it in each chat's order, with the text and caption alone, and the message's first update.
        It may be called twice for a message. On `DiskFull`, leave the message unconfirmed and try again.
        """
        config = self._service.config
        suspended = own_groups.is_suspended(config.current, config.home, message.address)
        verdict = policy.judge(config.current, message, suspended=suspended)
        try:
            if await self._makes_the_owner(message):
                return False
            if verdict == "stranger":
                await self._pair(message)
                return False
            if verdict == "overheard":
                await self._overhear(message, first)
        except TimeoutError:
            raise  # The bus is slow, and the channel will ask again.
        except (OSError, ConfigError) as error:
            # Raising would hold up the messages of those who may speak.
            self._warn_once(f"Cannot save a pairing or a group's context: {error}")
        if verdict != "allowed" and (message.chat_kind == "direct" or message.mentioned):
            to = message.address
            self._warn_once(
                f"Not answered: {to.channel}:{message.sender.id} in chat {to.chat} "
                f"is not for the bot {to.account!r} to answer."
            )
        if verdict == "allowed":
            require_room(self._service.config)
        return verdict == "allowed"

    async def _makes_the_owner(self, message: MessageReceived) -> bool:
        """Whether the message held set-up's invitation, in which case its sender has been made the owner."""
        config, to = self._service.config.current, message.address
        if config.owners or message.chat_kind != "direct":
            return False
        # In turn, since a later chat's thread could otherwise take the link first.
        async with self._redeeming:
            redeemed = await asyncio.to_thread(self._pairing.redeem, message)
        if redeemed:
            logger.info("%s:%s is now the owner.", to.channel, message.sender.id)
            await self._tell(to, message.id, tr("You are paired as the owner. Write whenever you like."))
        return redeemed

    async def _overhear(self, message: MessageReceived, first: PendingUpdate) -> None:
        limit = policy.rules_for(self._service.config.current, message.address).history_limit or 0
        redacted = self._service.log.as_stored(message)
        assert isinstance(redacted, MessageReceived)
        await asyncio.to_thread(self._overheard.add, redacted, first.update_id, first.sent, limit)

    async def _pair(self, message: MessageReceived) -> None:
        config, to = self._service.config.current, message.address
        if request := await asyncio.to_thread(self._pairing.ask, message):
            logger.info("%s:%s asks to be let in. See `clawbus pairing list`.", to.channel, request.sender)
            text = tr(
                "This assistant is private. Your id is {id}, and your pairing code is {code}.\n"
                "Within an hour, its owner can let you in with:\n\n`clawbus pairing approve {channel} {code}`",
                id=request.sender,
                code=request.code,
                channel=to.channel,
            )
            if not config.owners:
                text += "\n\n" + tr("If it is your own, add `--owner`.")
            await self._tell(to, message.id, text)

    async def _tell(self, to: Address, cause: str, text: str) -> None:
        reply = ReplyReady(id=f"pairing:{cause}", to=to, in_reply_to=(cause,), text=text)
        await self._service.log.send_reply(reply, Origin(cause=cause), since=0)

    def _warn_once(self, text: str) -> None:
        """Logs a line once an hour, and only so many lines, since the service's output is on the disk too."""
        if text not in self._warned and len(self._warned) < MOST_WARNINGS_AN_HOUR:
            self._warned[text] = True
            logger.info("%s", text)
