"""The list of commands that Telegram shows behind a bot's Menu button."""

import logging
from typing import TYPE_CHECKING

from clawbus_common.text.i18n import LANGUAGES, translate
from clawbus_common.text.slash_commands import COMMANDS
from clawbus_telegram.api.failures import CallFailed

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi

logger = logging.getLogger(__name__)

MOST_TRIES = 3
FALLBACK_LANGUAGE = "en"
"""For people whose app has a language that the catalogue lacks."""


class Menu:
    """Registers one bot's commands in each language. Telegram shows people the one that their app has."""

    def __init__(self, account: str, api: "BotApi") -> None:
        self._account = account
        self._api = api
        self._tries_left = MOST_TRIES

    async def register(self) -> None:
        """Registers the menu, unless that has worked before. A bot works without one, so a failure is only
        logged.
        """
        if not self._tries_left:
            return
        self._tries_left -= 1
        try:
            for language in LANGUAGES:
                menu = {name: translate(language, each.description) for name, each in COMMANDS.items()}
                await self._api.output.set_menu(menu, None if language == FALLBACK_LANGUAGE else language)
            self._tries_left = 0
        except CallFailed as failure:
            logger.warning("Cannot register the menu of the Telegram account %r. %s", self._account, failure)
