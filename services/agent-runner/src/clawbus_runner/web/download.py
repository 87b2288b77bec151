"""Reads one HTTP response, up to a limit, from a server that may send without end."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass

import httpx2
from w3lib.encoding import html_to_unicode

from clawbus_common.errors import ClawbusError
from clawbus_runner.web.client import why_unreachable


@dataclass(frozen=True)
class Download:
    """A response whose body has been read, or `cut` at the limit."""

    url: httpx2.URL
    status: int
    content_type: str
    body: bytes
    cut: bool

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()

    @property
    def text(self) -> str:
        """The body, decoded by its BOM, header or meta tag, as a browser would."""
        return html_to_unicode(self.content_type, self.body)[1]


async def download(
    client: httpx2.AsyncClient,
    request: httpx2.Request,
    environment: Mapping[str, str],
    *,
    most_bytes: int,
    most_redirects: int,
) -> Download:
    """Sends a request, and reads up to `most_bytes` after decompression. Raises `ClawbusError`.

    It follows redirects itself, since the client would read each one's body whole.
    """
    for _ in range(most_redirects + 1):
        if request.url.scheme not in ("http", "https") or not request.url.host:
            raise ClawbusError(
                f"Only http and https addresses can be fetched, not {str(request.url)[:80]!r}."
            )
        if not 0 < (request.url.port or 80) < 65536:
            raise ClawbusError(f"{request.url.port} is not a port.")
        try:
            async with aclosing(await client.send(request, stream=True)) as response:
                if not response.next_request:
                    return await _read(response, most_bytes)
                request = response.next_request
        except (httpx2.DecodingError, httpx2.InvalidURL) as error:
            raise ClawbusError(
                f"{request.url.host} sent a damaged answer ({type(error).__name__})."
            ) from None
        except httpx2.HTTPError as error:
            raise ClawbusError(why_unreachable(error, request.url, environment)) from None
    raise ClawbusError(f"Gave up after {most_redirects} redirects.")


async def _read(response: httpx2.Response, most_bytes: int) -> Download:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > most_bytes:
            break
    content_type = response.headers.get("content-type", "")
    return Download(
        response.url, response.status_code, content_type, bytes(body[:most_bytes]), len(body) > most_bytes
    )
