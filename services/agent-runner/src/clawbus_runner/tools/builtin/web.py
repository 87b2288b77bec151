"""`web_fetch` and `web_search`. What they need is imported at their first call, beside the event loop."""

import asyncio
import time
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Literal

from cachetools import LRUCache
from pydantic import BeforeValidator
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.text.untrusted import untrusted
from clawbus_runner.core import tokens
from clawbus_runner.sandbox.workbench.client import dial
from clawbus_runner.tools.tool import Arguments, Output, Tool, ToolContext, ToolError

if TYPE_CHECKING:
    from clawbus_runner.web.fetch import Page

LONGEST_QUERY = 400
MOST_RESULTS = 20
LONGEST_SNIPPET = 500
LONGEST_ERROR_PAGE = 1000
LONGEST_URL = 2000
FEWEST_CHARACTERS = 100
TOKENS_AROUND_A_PAGE = 150
# Brave's own spellings, which skills written for OpenClaw use.
FRESHNESS = {"pd": "day", "pw": "week", "pm": "month", "py": "year", "": None}

# Only for reading on in a long page. A call without an offset always fetches anew.
_long_pages: "LRUCache[tuple[str, ...], tuple[float, Page]]" = LRUCache(maxsize=8)


class FetchArguments(Arguments):
    url: str
    offset: int | None = None
    max_chars: int | None = None
    extract_mode: SkipJsonSchema[Literal["markdown", "text"] | None] = None


async def web_fetch(arguments: FetchArguments, context: ToolContext) -> Output:
    settings = context.config.current.tools.web.fetch
    start = max(arguments.offset or 0, 0)
    end = start + min(
        max(arguments.max_chars or settings.max_chars, FEWEST_CHARACTERS), settings.max_chars_cap
    )
    key = (str(context.audience), context.session_key, arguments.url, arguments.extract_mode or "markdown")
    fetched, page = _long_pages.get(key, (0.0, None))
    if not (page and start and time.monotonic() - fetched < settings.cache_ttl_minutes * 60):
        page = await _fetch(arguments, context)
        fetched = time.monotonic()

    source = f"URL: {page.url[:LONGEST_URL]}\n"
    if page.status >= 300:
        said = untrusted(source + page.text[:LONGEST_ERROR_PAGE])
        return Output(f"The server answered with HTTP {page.status}.\n{said}", failed=True)
    if page.image:
        return Output(untrusted(f"{source}(an image)"), images=(page.image,))
    if not page.text.strip():
        raise ToolError("The page has no text. It may need JavaScript, which web_fetch does not run.")
    if start >= len(page.text):
        raise ToolError(f"The page has only {len(page.text)} characters.")
    # The runner would cut the middle out of a longer result, and reading on would then skip it.
    room = context.most_tokens - TOKENS_AROUND_A_PAGE
    end = min(end, len(page.text))
    while (size := tokens.count(source + page.text[start:end])) > room and end - start > FEWEST_CHARACTERS:
        end = start + max(int((end - start) * 0.95 * room / size), FEWEST_CHARACTERS)
    text = untrusted(source + page.text[start:end])
    if end < len(page.text):
        _long_pages[key] = fetched, page
        text += f"\n[The page has {len(page.text)} characters. Read on with offset={end}.]"
    elif page.cut:
        text += f"\n[Only the first {settings.max_response_bytes} bytes of the page were read.]"
    return Output(text)


async def _fetch(arguments: FetchArguments, context: ToolContext) -> "Page":
    await asyncio.to_thread(import_module, "clawbus_runner.web.fetch")
    from clawbus_runner.web.fetch import fetch_page

    return await fetch_page(
        arguments.url.strip(),
        context.config.current.tools.web.fetch,
        context.config.environment,
        for_owner=context.audience.kind == "owner",
        markdown=arguments.extract_mode != "text",
        dial=partial(dial, context.config.home, context.agent.id),
    )


class SearchArguments(Arguments):
    query: str
    count: int | None = None
    freshness: Annotated[
        Literal["day", "week", "month", "year"] | None,
        BeforeValidator(lambda value: FRESHNESS.get(str(value), value)),
    ] = None
    country: SkipJsonSchema[str | None] = None
    language: SkipJsonSchema[str | None] = None


async def web_search(arguments: SearchArguments, context: ToolContext) -> str:
    text = " ".join(arguments.query.split())
    if not 0 < len(text) <= LONGEST_QUERY:
        raise ToolError(f"A query has from 1 to {LONGEST_QUERY} characters.")
    await asyncio.to_thread(import_module, "clawbus_runner.web.search")
    from clawbus_runner.web.engines import Query
    from clawbus_runner.web.search import search

    settings = context.config.current.tools.web.search
    count = min(max(arguments.count or settings.max_results, 1), MOST_RESULTS)
    query = Query(text, count, arguments.freshness, arguments.country, arguments.language)
    engine, hits = await search(query, settings, context.config.environment)
    if not hits:
        return f"{engine} found nothing."
    entries = [
        f"{number}. {_line(hit.title)}\n{hit.url[:LONGEST_URL]}\n{_line(f'{hit.date[:10]} {hit.snippet}')}"
        for number, hit in enumerate(hits, 1)
    ]
    return f"Results from {engine}. " + untrusted("\n\n".join(entry.strip() for entry in entries))


def _line(text: str) -> str:
    return " ".join(text.split())[:LONGEST_SNIPPET]


WEB_FETCH = Tool(
    "web_fetch",
    "Read a web page as Markdown.",
    FetchArguments,
    web_fetch,
    side_effects=False,
    available=lambda scope: scope.config.current.tools.web.fetch.enabled,
)
WEB_SEARCH = Tool(
    "web_search",
    "Search the web for titles, URLs and snippets.",
    SearchArguments,
    web_search,
    side_effects=False,
    available=lambda scope: scope.config.current.tools.web.search.enabled,
)
