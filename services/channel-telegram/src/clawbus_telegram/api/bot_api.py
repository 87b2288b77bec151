"""The adapter around aiogram. Importing it takes seconds, so only `accounts` does, in a thread."""

import asyncio
from asyncio import IncompleteReadError
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast

import aiohttp
from aiogram import Bot
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.exceptions import TelegramNetworkError
from aiogram.methods import GetFile, GetMe, GetUpdates, TelegramMethod
from aiogram.methods.base import Response, TelegramType
from aiogram.types import CallbackQuery, User
from aiogram.utils.token import TokenValidationError
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError
from pydantic import ValidationError

from clawbus_common.config.sections.channels import proxy_url
from clawbus_common.text.redaction import MARK
from clawbus_telegram.api.bot_output import Output
from clawbus_telegram.api.failures import CallFailed, Moved, OutcomeUnknown, Refused, TooLarge, Unavailable
from clawbus_telegram.api.updates import Message, Update, parse_update

__all__ = ["BotApi", "CallbackQuery", "Message", "Update", "User"]

CONNECT_SECONDS = 10
ANSWER_SECONDS = 30
STALLED_SECONDS = 15
WANTED_UPDATES = ["message", "edited_message", "callback_query"]
TOO_LARGE = "The file is too big."
CHECK_TOKEN = "Check botToken against the one that @BotFather gave you."


class _Session(AiohttpSession):
    """Hands results on unparsed: aiogram would fail a whole batch of updates for one odd field."""

    proxy_setting: str | None = None

    async def create_session(self) -> aiohttp.ClientSession:
        if self.proxy_setting and not self.proxy:
            # aiogram would drop its own certificates and our limit.
            direct = self._connector_init
            try:
                self.proxy = proxy_url(self.proxy_setting)
            except ValueError as error:
                raise Unavailable(f"HTTPS_PROXY or ALL_PROXY cannot be used: {error}.") from None
            self._connector_init |= direct
        return await super().create_session()

    def check_response(
        self, bot: Bot, method: TelegramMethod[TelegramType], status_code: int, content: str
    ) -> Response[TelegramType]:
        try:
            response = Response[Any].model_validate(self.json_loads(content))
        except ValueError:
            # A proxy spoke, so even a 400 or a 403 says nothing about the chat.
            arrived = status_code in (HTTPStatus.OK, HTTPStatus.GATEWAY_TIMEOUT)
            cause = f"The answer (HTTP {status_code}) is not from the Bot API. Check apiRoot and the network."
            raise (OutcomeUnknown if arrived else Unavailable)(cause) from None
        if not response.ok:
            raise _failure(response.error_code or status_code, response, bot.token)
        return response


def _failure(status: int, response: Response[Any], token: str) -> CallFailed:
    said = f"Telegram said {status}: {(response.description or '').replace(token, MARK)[:200]}."
    if response.parameters and (new_chat := response.parameters.migrate_to_chat_id):
        return Moved(said, str(new_chat))
    match status:
        case HTTPStatus.BAD_REQUEST if "file is too big" in (response.description or ""):
            return TooLarge(said)
        case HTTPStatus.BAD_REQUEST | HTTPStatus.FORBIDDEN | HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return Refused(said, status=status)
        case HTTPStatus.UNAUTHORIZED | HTTPStatus.NOT_FOUND:
            return Unavailable(f"{said} {CHECK_TOKEN}", status=status)
        case HTTPStatus.CONFLICT:
            return Unavailable(
                f"{said} Stop the other program that uses this bot, or delete its webhook.", status=status
            )
        case HTTPStatus.GATEWAY_TIMEOUT:
            return OutcomeUnknown(said, status=status)
    return Unavailable(said, (response.parameters and response.parameters.retry_after) or 0, status)


class BotApi:
    """One bot's calls. Each raises only `CallFailed`."""

    def __init__(self, token: str, api_root: str, proxy: str | None = None) -> None:
        self._token = token
        # No cap on connections, or enough slow chats would hold up the rest.
        self._session = _Session(api=TelegramAPIServer.from_base(api_root), limit=0)
        self._session.proxy_setting = proxy
        self._closed = False
        self.output = Output(self._call)

    async def me(self) -> User:
        try:
            # Some stand-ins for the Bot API leave the obvious out.
            return User.model_validate({"is_bot": True, **await self._call(GetMe())})
        except (ValidationError, TypeError):
            raise Unavailable("The answer to getMe describes no bot. Check apiRoot.") from None

    async def updates(self, offset: int | None, wait: int) -> list[Update]:
        """Confirms the updates below `offset`, and returns the next ones."""
        # Telegram keeps the last `allowed_updates` that any program gave it, so it is always sent.
        batch = await self._call(
            GetUpdates(offset=offset, timeout=wait, allowed_updates=WANTED_UPDATES), wait
        )
        return self.parsed(batch)

    def parsed(self, updates: list[dict[str, Any]]) -> list[Update]:
        return [parse_update(update) for update in updates]

    async def download(self, file_id: str, most_bytes: int) -> bytes:
        found = await self._call(GetFile(file_id=file_id))
        if not (isinstance(found, dict) and found.get("file_path")):
            raise Refused("Telegram gave no address for the file.")
        if (path := Path(found["file_path"])).is_absolute():
            return await asyncio.to_thread(_read_local, path, most_bytes)
        url = self._session.api.file_url(self._token, found["file_path"])
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=STALLED_SECONDS)
        data = bytearray()
        try:
            async with (await self._session.create_session()).get(url, timeout=timeout) as response:
                if response.status != HTTPStatus.OK:
                    raise Unavailable(f"Telegram said {response.status}.")
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > most_bytes:
                        raise TooLarge(TOO_LARGE)
        except CallFailed:
            raise
        except Exception as error:
            # Its own message may quote the URL, which holds the token.
            raise Unavailable(f"The connection broke ({type(error).__name__}).") from None
        return bytes(data)

    async def close(self) -> None:
        self._closed = True
        await self._session.close()

    async def _call(self, method: TelegramMethod[Any], wait: int = 0) -> Any:
        if self._closed:
            raise Unavailable("The account's settings changed.")
        # aiogram passes this on to aiohttp, which then tells a failure to connect from a lost answer.
        timeout = aiohttp.ClientTimeout(total=wait + ANSWER_SECONDS, connect=CONNECT_SECONDS)
        try:
            return await Bot(self._token, self._session)(method, request_timeout=cast(int, timeout))
        except TokenValidationError:
            raise Unavailable(f"A token looks like 123456:ABC-DEF. {CHECK_TOKEN}") from None
        except (ProxyConnectionError, ProxyError, ProxyTimeoutError, IncompleteReadError) as error:
            raise Unavailable(f"The proxy did not connect us ({error}). Check it, and `proxy`.") from None
        except UnicodeDecodeError:
            raise OutcomeUnknown("The answer is not text. Check apiRoot and the network.") from None
        except TelegramNetworkError as error:
            match cause := error.__cause__:
                case aiohttp.ClientConnectorError():
                    raise Unavailable(f"{cause}. Check the network and apiRoot.") from None
                case aiohttp.ConnectionTimeoutError() | aiohttp.InvalidURL():
                    # Their own messages quote the URL, which holds the token.
                    name = type(cause).__name__
                    raise Unavailable(f"Cannot connect ({name}). Check the network and apiRoot.") from None
            raise OutcomeUnknown(f"No answer came from Telegram ({type(cause).__name__}).") from None


def _read_local(path: Path, most_bytes: int) -> bytes:
    """A Bot API server that runs with `--local` serves no files, and names their place on its own disk."""
    try:
        if not path.is_file():
            raise Refused(
                "The Bot API server runs with --local, and Clawbus does not see its files. "
                "Mount its folder at the same path for both, or run it without --local."
            )
        if path.stat().st_size > most_bytes:
            raise TooLarge(TOO_LARGE)
        return path.read_bytes()
    except OSError as error:
        # The path holds the token.
        raise Refused(f"Clawbus cannot read the Bot API server's folder: {error.strerror}.") from None
