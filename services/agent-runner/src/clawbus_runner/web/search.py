"""Chooses the search engines, and asks them in turn."""

import asyncio
from collections.abc import Mapping

import httpx2
from cachetools import TTLCache

from clawbus_common.config.sections.web import BROWSER, Search
from clawbus_common.errors import ClawbusError
from clawbus_runner.web.client import web_client
from clawbus_runner.web.download import download
from clawbus_runner.web.engines import Bing, Brave, DuckDuckGo, Hit, Query, SearchEngine, Searxng

LARGEST_ANSWER = 3_000_000
SECONDS_BEFORE_THE_NEXT = 5

# Where an engine is blocked, as DuckDuckGo is in mainland China, only a search now and then waits for it.
_failed_lately: TTLCache[SearchEngine, bool] = TTLCache(maxsize=16, ttl=3600)


async def search(query: Query, settings: Search, environment: Mapping[str, str]) -> tuple[str, list[Hit]]:
    """Returns the name of the engine that answered, and what it found. Raises `ClawbusError` if none did."""
    engines = sorted(_engines(settings, environment), key=lambda engine: engine in _failed_lately)
    failures = []
    for engine in engines:
        seconds = settings.timeout_seconds
        if engine is not engines[-1]:
            seconds = min(seconds, SECONDS_BEFORE_THE_NEXT)
        try:
            hits = await _ask(engine, query, environment, seconds)
        except ClawbusError as error:
            _failed_lately[engine] = True
            failures.append(f"{engine.name}: {error}")
        else:
            _failed_lately.pop(engine, None)
            return engine.name, [hit for hit in hits if hit.url.startswith("http")][: query.count]
    advice = ["With a key in BRAVE_API_KEY, Brave is used instead."] if len(engines) > 1 else []
    raise ClawbusError("\n".join(["The search failed.", *failures, *advice]))


def _engines(settings: Search, environment: Mapping[str, str]) -> list[SearchEngine]:
    key = settings.brave.api_key or settings.api_key or environment.get("BRAVE_API_KEY")
    own = settings.searxng
    own_url = own.base_url or environment.get("SEARXNG_BASE_URL")
    brave: list[SearchEngine] = [Brave(key, settings.brave.base_url)] if key else []
    searxng: list[SearchEngine] = [Searxng(own_url, own.categories, own.language)] if own_url else []
    duckduckgo, bing = DuckDuckGo(settings.duckduckgo.base_url), Bing(settings.bing.base_url)
    match settings.provider:
        case "brave" if not brave:
            raise ClawbusError("Brave needs a key. Set tools.web.search.apiKey or BRAVE_API_KEY.")
        case "searxng" if not searxng:
            raise ClawbusError("SearXNG needs an address. Set tools.web.search.searxng.baseUrl.")
        case "searxng":
            return searxng
        case "duckduckgo":
            return [duckduckgo]
        case "bing":
            return [bing]
    return brave or searxng or [duckduckgo, bing]


async def _ask(
    engine: SearchEngine, query: Query, environment: Mapping[str, str], seconds: float
) -> list[Hit]:
    planned = engine.request_for(query)
    parameters = {name: value for name, value in planned.parameters.items() if value}
    client = web_client(environment, timeout=None, headers={"User-Agent": BROWSER})
    try:
        async with asyncio.timeout(seconds), client:
            request = client.build_request("GET", planned.url, params=parameters, headers=planned.headers)
            # A redirect would carry a key along to another host.
            redirects = 0 if isinstance(engine, Brave) else 3
            answer = await download(
                client, request, environment, most_bytes=LARGEST_ANSWER, most_redirects=redirects
            )
    except TimeoutError:
        raise ClawbusError(
            f"No answer came in {seconds:g} s. If it is blocked here, set HTTPS_PROXY."
        ) from None
    except (httpx2.InvalidURL, UnicodeError):
        raise ClawbusError("Its baseUrl or key holds characters that cannot be sent.") from None
    try:
        return await asyncio.to_thread(engine.hits, answer)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ClawbusError("Its answer is not in the expected format. Check its baseUrl.") from None
