"""What the command line may use of the Telegram channel. Whatever is slow to import is imported when it is called."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from clawbus_common.config.sections.channels import Account
from clawbus_telegram.api.connection import connection_for
from clawbus_telegram.api.failures import CallFailed

if TYPE_CHECKING:
    from clawbus_common.runtime.service import Service

__all__ = ["CallFailed", "bot_username", "load_serve", "uses_proxy"]


def load_serve() -> Callable[["Service"], Awaitable[None]]:
    """Imports the service, and returns its `serve`. It is slow, so a gateway does it while its broker starts."""
    from clawbus_telegram.service import serve

    return serve


async def bot_username(account: Account, environment: Mapping[str, str]) -> str:
    """Asks Telegram for the bot's username, which proves its token. Raises `CallFailed`."""
    from clawbus_telegram.api.bot_api import BotApi

    api = BotApi(*connection_for(account, environment))
    try:
        return (await api.me()).username or ""
    finally:
        await api.close()


def uses_proxy(account: Account, environment: Mapping[str, str]) -> bool:
    """Whether the bot connects through a proxy, its own or the environment's."""
    return bool(connection_for(account, environment).proxy)
