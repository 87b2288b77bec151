"""The check that every channel makes before it stores a message, or downloads anything for it."""

import asyncio
import logging

from cachetools import TTLCache

from clawbus_common.access import policy
from clawbus_common.access.group_messages import Overheard
from clawbus_common.access.pairing import Pairing
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.config.source import ConfigError
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.runtime.service import Service

logger = logging.getLogger(__name__)

MOST_WARNINGS_AN_HOUR = 20
TEXTS = {
    "en": {
        "code": "This assistant is private. Your id is {id}, and your pairing code is {code}.\n"
        "Within an hour, its owner can let you in with:\n\n`clawbus pairing approve {channel} {code}`",
        "no owner": "\n\nIf it is your own, add `--owner`.",
        "owner": "You are paired as the owner. Write whenever you like.",
    },
    "zh": {
        "code": "这是私人助手。你的 ID 是 {id}，配对码是 {code}。\n"
        "它的主人可在一小时内用这条命令让你加入：\n\n`clawbus pairing approve {channel} {code}`",
        "no owner": "\n\n如果你就是主人，请加上 `--owner`。",
        "owner": "配对成功，你是这个助手的主人。随时可以开始对话。",
    },
}


class Gate:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._pairing = Pairing(service.config.home)
        self._redeeming = asyncio.Lock()
        self._warned: TTLCache[str, bool] = TTLCache(MOST_WARNINGS_AN_HOUR, 3600)

    async def admits(self, message: MessageReceived) -> bool:
        """Whether to store the message. If not, all that it needs has been done: confirm it and go on.

        Call it in each chat's order, with the text and caption alone. It may be called twice for a message.
        On `DiskFull`, leave the message unconfirmed and try again.
        """
        verdict = policy.judge(self._service.config.current, message)
        try:
            if await self._makes_the_owner(message):
                return False
            if verdict == "stranger":
                await self._pair(message)
                return False
            if verdict == "overheard":
                await self._overhear(message)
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
        config, to = self._service.config.current, message.address
        if config.owners or message.chat_kind != "direct":
            return False
        # In turn, since a later chat's thread could otherwise take the link first.
        async with self._redeeming:
            redeemed = await asyncio.to_thread(self._pairing.redeem, message)
        if redeemed:
            logger.info("%s:%s is now the owner.", to.channel, message.sender.id)
            await self._tell(to, message.id, TEXTS[config.language]["owner"])
        return redeemed

    async def _overhear(self, message: MessageReceived) -> None:
        config = self._service.config
        limit = policy.rules_for(config.current, message.address).history_limit or 0
        notes = Overheard(config.home, config.current.channels.first_address(message.address))
        cleaned = self._service.log.as_stored(message)
        assert isinstance(cleaned, MessageReceived)
        await asyncio.to_thread(notes.add, cleaned, limit)

    async def _pair(self, message: MessageReceived) -> None:
        config, to = self._service.config.current, message.address
        texts = TEXTS[config.language]
        if request := await asyncio.to_thread(self._pairing.ask, message):
            logger.info("%s:%s asks to be let in. See `clawbus pairing list`.", to.channel, request.sender)
            text = texts["code"].format(id=request.sender, code=request.code, channel=to.channel)
            await self._tell(to, message.id, text if config.owners else text + texts["no owner"])

    async def _tell(self, to: Address, cause: str, text: str) -> None:
        reply = ReplyReady(id=f"pairing:{cause}", to=to, in_reply_to=(cause,), text=text)
        await self._service.log.send_reply(reply, Origin(cause=cause), since=0)

    def _warn_once(self, text: str) -> None:
        """Within bounds, since the service's output is on the disk too."""
        if text not in self._warned and len(self._warned) < MOST_WARNINGS_AN_HOUR:
            self._warned[text] = True
            logger.info("%s", text)
