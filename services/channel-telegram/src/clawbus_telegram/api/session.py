"""Sends aiogram's requests over HTTP, and turns each error that Telegram answers into a `CallFailed`."""

import ssl
from functools import cache
from http import HTTPStatus
from typing import Any

import aiohttp
import certifi
from aiogram import Bot
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods.base import Response, TelegramMethod, TelegramType
from aiohttp_socks import ProxyConnector

from clawbus_common.config.sections.channels import proxy_url
from clawbus_common.text.i18n import tr
from clawbus_common.text.redaction import MARK
from clawbus_telegram.api.failures import CallFailed, Moved, OutcomeUnknown, Refused, TooLarge, Unavailable

DNS_CACHE_SECONDS = 3600
LONGEST_DESCRIPTION = 200


class BotSession(AiohttpSession):
    """An aiogram session with a connection pool of our own, which returns results as plain JSON.

    Through a proxy, aiogram's pool would have a cap and lack its certificates. Its parsing would fail a whole
    batch of updates for one odd field.
    """

    def __init__(self, api_root: str, proxy: str | None) -> None:
        super().__init__(api=TelegramAPIServer.from_base(api_root))
        self._proxy_setting = proxy
        self._http: aiohttp.ClientSession | None = None

    async def create_session(self) -> aiohttp.ClientSession:
        if not self._http or self._http.closed:
            self._http = aiohttp.ClientSession(connector=_connector(self._proxy_setting))
        return self._http

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    def check_response(
        self, bot: Bot, method: TelegramMethod[TelegramType], status_code: int, content: str
    ) -> Response[TelegramType]:
        try:
            response = Response[Any].model_validate(self.json_loads(content))
        except ValueError:
            # A proxy spoke, so even a 400 or a 403 says nothing about the chat.
            arrived = status_code in (HTTPStatus.OK, HTTPStatus.GATEWAY_TIMEOUT)
            cause = tr(
                "The answer (HTTP {status}) is not from the Bot API. Check apiRoot and the network.",
                status=status_code,
            )
            raise (OutcomeUnknown if arrived else Unavailable)(cause) from None
        if not response.ok:
            raise _failure(response.error_code or status_code, response, bot.token)
        return response


def _connector(proxy: str | None) -> aiohttp.TCPConnector:
    # No cap on connections, or enough slow chats would hold up the rest.
    options: dict[str, Any] = {"ssl": _tls(), "limit": 0, "ttl_dns_cache": DNS_CACHE_SECONDS}
    if not proxy:
        return aiohttp.TCPConnector(**options)
    try:
        return ProxyConnector.from_url(proxy_url(proxy), rdns=True, **options)
    except ValueError as error:
        raise Unavailable(tr("HTTPS_PROXY or ALL_PROXY cannot be used: {error}.", error=error)) from None


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=certifi.where())


def _failure(status: int, response: Response[Any], token: str) -> CallFailed:
    """Sorts an error of the Bot API by what can be done next."""
    description = (response.description or "").replace(token, MARK)[:LONGEST_DESCRIPTION]
    said = tr("Telegram said {status}: {description}.", status=status, description=description)
    if response.parameters and (new_chat := response.parameters.migrate_to_chat_id):
        return Moved(said, str(new_chat))
    match status:
        case HTTPStatus.BAD_REQUEST if "file is too big" in description:
            return TooLarge()
        case HTTPStatus.BAD_REQUEST | HTTPStatus.FORBIDDEN | HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return Refused(said, status=status, description=description)
        case HTTPStatus.UNAUTHORIZED | HTTPStatus.NOT_FOUND:
            cause = tr("{error} Check botToken against the one that @BotFather gave you.", error=said)
            return Unavailable(cause, status=status)
        case HTTPStatus.CONFLICT:
            cause = tr(
                "{error} Stop the other program that uses this bot, or delete its webhook.", error=said
            )
            return Unavailable(cause, status=status)
        case HTTPStatus.GATEWAY_TIMEOUT:
            return OutcomeUnknown(said, status=status)
    return Unavailable(said, (response.parameters and response.parameters.retry_after) or 0, status)
