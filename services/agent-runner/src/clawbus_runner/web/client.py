"""HTTP clients that honour the proxy variables of a given environment, such as the config's."""

import ssl
from collections.abc import Mapping
from typing import Any

import httpx2

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_runner.web.proxies import proxy_for


def web_client(environment: Mapping[str, str], **options: Any) -> httpx2.AsyncClient:
    """Returns a client that follows the environment's proxies. `options` are those of `httpx2.AsyncClient`.

    It reaches any address. For a URL that a model chose, use `guard.PublicOnlyTransport`.
    """
    return httpx2.AsyncClient(transport=ProxyTransport(environment), trust_env=False, **options)


def why_unreachable(error: Exception, url: httpx2.URL, environment: Mapping[str, str]) -> str:
    """Words a failed connection for the user, with what to check."""
    cause = str(error)[:200].rstrip(".") or type(error).__name__
    if proxy_for(url, environment):
        return tr(
            "Cannot reach {host} through the proxy ({cause}). Check the proxy and the address.",
            host=url.host,
            cause=cause,
        )
    return tr(
        "Cannot reach {host} ({cause}). Check the address, or set HTTPS_PROXY if it is blocked here.",
        host=url.host,
        cause=cause,
    )


class ProxyTransport(httpx2.AsyncBaseTransport):
    """Chooses for each request, so also for each redirect, between a proxy and a direct connection."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._transports: dict[tuple[str | None, str], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(request.url, self._environment)
        return await self.route(proxy, request.url.host).handle_async_request(request)

    def route(self, proxy: str | None, host: str) -> httpx2.AsyncHTTPTransport:
        """Returns the transport for a proxy and a host. Two names on one address never share a TLS connection."""
        if (proxy, host) not in self._transports:
            authorities = self._environment.get("SSL_CERT_FILE")
            try:
                verify = ssl.create_default_context(cafile=authorities) if authorities else True
                self._transports[proxy, host] = httpx2.AsyncHTTPTransport(
                    verify, proxy=proxy, trust_env=False
                )
            except OSError as error:
                raise ClawbusError(
                    tr("SSL_CERT_FILE ({file}) cannot be read: {error}.", file=authorities, error=error)
                ) from None
            except (ValueError, httpx2.InvalidURL):
                # The library's message quotes the URL, which may hold a password.
                raise ClawbusError(
                    tr(
                        "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not valid. "
                        "Write it like http://127.0.0.1:7890 or socks5://127.0.0.1:1080."
                    )
                ) from None
        return self._transports[proxy, host]

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()
