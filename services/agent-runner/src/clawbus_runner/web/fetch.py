"""Fetches a page that a model has asked for."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass

import httpx2

from clawbus_common.config.sections.web import Fetch
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime import images
from clawbus_runner.web.addresses import is_loopback
from clawbus_runner.web.download import Download, download
from clawbus_runner.web.guard import PublicOnlyTransport
from clawbus_runner.web.own_servers import Dial
from clawbus_runner.web.rules import Resolver, system_resolver

ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.5"
CONNECT_SECONDS = 8
HTML = ("text/html", "application/xhtml+xml")
HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?![0-9]+(/|$))", re.IGNORECASE)


@dataclass(frozen=True)
class Page:
    """A fetched page: its readable text, or a picture."""

    url: str
    status: int
    text: str = ""
    image: bytes | None = None
    cut: bool = False
    """The server had more than `maxResponseBytes`."""


async def fetch_page(
    url: str,
    settings: Fetch,
    environment: Mapping[str, str],
    *,
    for_owner: bool,
    markdown: bool = True,
    resolve: Resolver = system_resolver,
    dial: Dial | None = None,
) -> Page:
    """Fetches a URL from the public internet or, for the owner, from an allowed host or the agent's own server.

    Raises `ClawbusError`.
    """
    allowed, dial = (settings.allowed_hosts, dial) if for_owner else ((), None)
    transport = PublicOnlyTransport(environment, allowed, settings.stand_ins, resolve, dial)
    client = httpx2.AsyncClient(
        transport=transport,
        trust_env=False,
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        headers={"User-Agent": settings.user_agent, "Accept": ACCEPT},
    )
    try:
        request = client.build_request("GET", url if HAS_SCHEME.match(url) else f"https://{url}")
        if not HAS_SCHEME.match(url) and is_loopback(request.url.host):
            request = client.build_request("GET", f"http://{url}")
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise ClawbusError(f"That is not a valid URL. {str(error)[:200]}") from None
    try:
        async with asyncio.timeout(settings.timeout_seconds), client:
            answer = await download(
                client,
                request,
                environment,
                most_bytes=settings.max_response_bytes,
                most_redirects=settings.max_redirects,
            )
            return await asyncio.to_thread(_page, answer, settings, markdown)
    except TimeoutError:
        raise ClawbusError(
            f"{request.url.host} took longer than {settings.timeout_seconds:g} s "
            "(tools.web.fetch.timeoutSeconds)."
        ) from None


def _page(answer: Download, settings: Fetch, markdown: bool) -> Page:
    url, kind = str(answer.url), answer.media_type
    if kind in images.MEDIA_TYPES:
        if answer.cut:
            raise ClawbusError(
                f"The image has more than {settings.max_response_bytes} bytes "
                "(tools.web.fetch.maxResponseBytes)."
            )
        return Page(url, answer.status, image=answer.body)
    text = answer.text
    if "\0" in text[:8192] or kind == "application/pdf":
        raise ClawbusError(
            f"That is not a page but a file ({kind[:40] or 'binary'}), which web_fetch cannot read."
        )
    if kind in HTML or (not kind and text.lstrip().startswith("<")):
        from clawbus_runner.web.readable import readable

        text = readable(text, url, markdown=markdown, main_only=settings.readability)
    return Page(url, answer.status, text, cut=answer.cut)
