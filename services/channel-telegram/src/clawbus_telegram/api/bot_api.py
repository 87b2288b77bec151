"""Makes one bot's calls through aiogram. Importing it takes seconds, so it is imported only when needed."""

import asyncio
from asyncio import IncompleteReadError
from collections.abc import Collection
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast

import aiohttp
from aiogram import Bot
from aiogram.exceptions import TelegramNetworkError
from aiogram.methods import GetFile, GetMe, GetUpdates, TelegramMethod
from aiogram.types import CallbackQuery, User
from aiogram.utils.token import TokenValidationError
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError
from pydantic import ValidationError

from clawbus_common.access.own_groups import Membership
from clawbus_common.text.i18n import tr
from clawbus_telegram.api import members
from clawbus_telegram.api.bot_output import BotOutput
from clawbus_telegram.api.failures import CallFailed, OutcomeUnknown, Refused, TooLarge, Unavailable
from clawbus_telegram.api.session import BotSession
from clawbus_telegram.api.updates import Message, Update, parse_update

__all__ = ["BotApi", "CallbackQuery", "Message", "Update", "User"]

CONNECT_SECONDS = 10
ANSWER_SECONDS = 30
STALLED_SECONDS = 15
WANTED_UPDATES = ["message", "edited_message", "callback_query", "chat_member"]


class BotApi:
    """One bot's calls. Each raises only `CallFailed`."""

    def __init__(self, token: str, api_root: str, proxy: str | None = None) -> None:
        self._token = token
        self._session = BotSession(api_root, proxy)
        self._closed = False
        self.output = BotOutput(self._call)

    async def me(self) -> User:
        """Returns the bot's own user, which proves that its token works."""
        try:
            # Some stand-ins for the Bot API leave the obvious out.
            return User.model_validate({"is_bot": True, **await self._call(GetMe())})
        except (ValidationError, TypeError):
            raise Unavailable(tr("The answer to getMe describes no bot. Check apiRoot.")) from None

    async def updates(self, offset: int | None, wait: int) -> list[Update]:
        """Confirms the updates below `offset`, and returns the next ones."""
        # Telegram keeps the last `allowed_updates` that any program gave it, so it is always sent.
        batch = await self._call(
            GetUpdates(offset=offset, timeout=wait, allowed_updates=WANTED_UPDATES), wait
        )
        return self.parsed(batch)

    def parsed(self, updates: list[dict[str, Any]]) -> list[Update]:
        """Parses updates that were kept as JSON."""
        return [parse_update(update) for update in updates]

    async def membership(self, chat: str, known: Collection[str]) -> Membership:
        """Returns who can read a group, besides the people and bots with the `known` ids."""
        return await members.membership(self._call, chat, known)

    async def download(self, file_id: str, most_bytes: int) -> bytes:
        """Returns a file's bytes. Raises `TooLarge` if there are more than `most_bytes`."""
        found = await self._call(GetFile(file_id=file_id))
        if not (isinstance(found, dict) and found.get("file_path")):
            raise Refused(tr("Telegram gave no address for the file."))
        if (path := Path(found["file_path"])).is_absolute():
            return await asyncio.to_thread(_read_local, path, most_bytes)
        url = self._session.api.file_url(self._token, found["file_path"])
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=STALLED_SECONDS)
        data = bytearray()
        try:
            async with (await self._session.create_session()).get(url, timeout=timeout) as response:
                if response.status != HTTPStatus.OK:
                    raise Unavailable(
                        tr("Telegram said {status}.", status=response.status), status=response.status
                    )
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > most_bytes:
                        raise TooLarge
        except CallFailed:
            raise
        except Exception as error:
            # Its own message may quote the URL, which holds the token.
            raise Unavailable(tr("The connection broke ({error}).", error=type(error).__name__)) from None
        return bytes(data)

    async def close(self) -> None:
        self._closed = True
        await self._session.close()

    async def _call(self, method: TelegramMethod[Any], wait: int = 0) -> Any:
        if self._closed:
            raise Unavailable(tr("The account's settings changed."))
        # aiogram passes this on to aiohttp, which then tells a failure to connect from a lost answer.
        timeout = aiohttp.ClientTimeout(total=wait + ANSWER_SECONDS, connect=CONNECT_SECONDS)
        try:
            return await Bot(self._token, self._session)(method, request_timeout=cast(int, timeout))
        except TokenValidationError:
            raise Unavailable(
                tr(
                    "A token looks like 123456:ABC-DEF. Check botToken against the one that @BotFather gave you."
                )
            ) from None
        except (ProxyConnectionError, ProxyError, ProxyTimeoutError, IncompleteReadError) as error:
            raise Unavailable(
                tr("The proxy did not connect us ({error}). Check it, and `proxy`.", error=error)
            ) from None
        except UnicodeDecodeError:
            raise OutcomeUnknown(tr("The answer is not text. Check apiRoot and the network.")) from None
        except TelegramNetworkError as error:
            match cause := error.__cause__:
                case aiohttp.ClientConnectorError():
                    raise Unavailable(tr("{error}. Check the network and apiRoot.", error=cause)) from None
                case aiohttp.ConnectionTimeoutError() | aiohttp.InvalidURL():
                    # Their own messages quote the URL, which holds the token.
                    name = type(cause).__name__
                    raise Unavailable(
                        tr("Cannot connect ({error}). Check the network and apiRoot.", error=name)
                    ) from None
            raise OutcomeUnknown(
                tr("No answer came from Telegram ({error}).", error=type(cause).__name__)
            ) from None


def _read_local(path: Path, most_bytes: int) -> bytes:
    """Reads a file of a Bot API server that runs with `--local`, which gives its path instead of serving it."""
    try:
        if not path.is_file():
            raise Refused(
                tr(
                    "The Bot API server runs with --local, and Clawbus does not see its files. "
                    "Mount its folder at the same path for both, or run it without --local."
                )
            )
        if path.stat().st_size > most_bytes:
            raise TooLarge
        return path.read_bytes()
    except OSError as error:
        # The path holds the token.
        raise Refused(
            tr("Clawbus cannot read the Bot API server's folder: {error}.", error=error.strerror)
        ) from None
