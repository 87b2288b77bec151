"""The HTTP transport of all model calls, which gives every provider the same proxy and connection timeout.

Left to itself, litellm waits minutes for a connection to most providers, tries a refused one twice, and remembers
each host's proxy until it is restarted. It is built on httpx and aiohttp because litellm is; Clawbus's own calls
use httpx2.
"""

from collections.abc import Callable

import aiohttp
import httpx

from clawbus_common.config.live import LiveConfig
from clawbus_common.text.i18n import tr
from clawbus_runner.models.parsing import exchange
from clawbus_runner.web.proxies import proxy_for

KEEP_ALIVE_SECONDS = 60


class ProviderTransport(httpx.AsyncBaseTransport):
    """Sends each request through its proxy's connection pool, and notes the response in the current `Exchange`."""

    def __init__(
        self, config: LiveConfig, as_transport: Callable[[aiohttp.ClientSession], httpx.AsyncBaseTransport]
    ) -> None:
        self._config = config
        self._as_transport = as_transport
        self._by_proxy: dict[str | None, httpx.AsyncBaseTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        recorded = exchange.current.get()
        if recorded is None:
            return await self._send(request)
        try:
            return recorded.watch(await self._send(request))
        except Exception as error:
            recorded.failure = error
            raise

    async def _send(self, request: httpx.Request) -> httpx.Response:
        proxy = proxy_for(request.url, self._config.environment)
        if proxy and not proxy.startswith(("http://", "https://")):
            raise httpx.ProxyError(tr("the proxy is not an HTTP proxy. Set HTTPS_PROXY to its http:// port"))
        if proxy not in self._by_proxy:
            connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
            session = aiohttp.ClientSession(
                connector=connector, proxy=proxy, cookie_jar=aiohttp.DummyCookieJar()
            )
            self._by_proxy[proxy] = self._as_transport(session)
        # The wait for the pool spans DNS, TCP, the proxy's tunnel and TLS. The adapter times the rest.
        request.extensions["timeout"] = {"pool": self._config.current.models.connect_timeout_seconds}
        return await self._by_proxy[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_proxy.values():
            await transport.aclose()
