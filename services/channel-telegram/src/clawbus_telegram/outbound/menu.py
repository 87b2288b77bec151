"""The list of commands that Telegram shows behind a bot's Menu button."""

import logging
from typing import TYPE_CHECKING

from clawbus_common.text.slash_commands import COMMANDS
from clawbus_telegram.api.failures import CallFailed

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi

logger = logging.getLogger(__name__)

MOST_TRIES = 3


class Menu:
    def __init__(self, account: str, api: "BotApi") -> None:
        self._account = account
        self._api = api
        self._tries_left = MOST_TRIES

    async def register(self) -> None:
        """Does nothing once it has worked. A bot works without a menu, so a failure is only logged."""
        if not self._tries_left:
            return
        self._tries_left -= 1
        try:
            await self._api.output.set_menu({name: each.english for name, each in COMMANDS.items()}, None)
            await self._api.output.set_menu({name: each.chinese for name, each in COMMANDS.items()}, "zh")
            self._tries_left = 0
        except CallFailed as failure:
            logger.warning("Cannot register the menu of the Telegram account %r. %s", self._account, failure)
