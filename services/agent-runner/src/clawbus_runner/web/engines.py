"""How each search engine is asked, and how its answer is read."""

import base64
import html
import json
import time
from dataclasses import dataclass, field
from typing import Literal, Protocol
from urllib.parse import parse_qs, urlsplit

import lxml.html
from w3lib.html import remove_tags

from clawbus_common.errors import ClawbusError
from clawbus_runner.web.download import Download

Freshness = Literal["day", "week", "month", "year"]


@dataclass(frozen=True)
class Query:
    """A search, in terms that suit every engine."""

    text: str
    count: int
    freshness: Freshness | None = None
    country: str | None = None
    language: str | None = None


@dataclass(frozen=True)
class Hit:
    """One search result."""

    title: str
    url: str
    snippet: str
    date: str = ""


@dataclass(frozen=True)
class SearchRequest:
    """The GET request that asks an engine. Empty parameters are left out."""

    url: str
    parameters: dict[str, str | None]
    headers: dict[str, str] = field(default_factory=dict)


class SearchEngine(Protocol):
    """Builds one engine's request, and reads its response. `hits` raises `ClawbusError` for a refusal."""

    @property
    def name(self) -> str: ...

    def request_for(self, query: Query) -> SearchRequest: ...

    def hits(self, answer: Download) -> list[Hit]: ...


@dataclass(frozen=True)
class Brave:
    """Brave's search API, which needs a key."""

    key: str
    base_url: str | None
    name = "Brave"

    def request_for(self, query: Query) -> SearchRequest:
        # Brave refuses the plain codes of these languages.
        languages = {"zh": "zh-hans", "zh-cn": "zh-hans", "zh-tw": "zh-hant", "ja": "jp", "pt": "pt-br"}
        language = query.language and query.language.lower()
        return SearchRequest(
            f"{self.base_url or 'https://api.search.brave.com'}/res/v1/web/search",
            {
                "q": query.text,
                "count": str(query.count),
                "freshness": query.freshness and f"p{query.freshness[0]}",
                "country": query.country and query.country.upper(),
                "search_lang": language and languages.get(language, language),
            },
            {"Accept": "application/json", "X-Subscription-Token": self.key},
        )

    def hits(self, answer: Download) -> list[Hit]:
        if answer.status in (401, 403) or (answer.status == 422 and b"SUBSCRIPTION_TOKEN" in answer.body):
            raise ClawbusError("It refused the key. Check tools.web.search.apiKey or BRAVE_API_KEY.")
        if answer.status == 422:
            raise ClawbusError("It refused the query. Use at most 50 words, and no country or language.")
        _require_success(answer)
        # With no results, there is no `web` either.
        results = json.loads(answer.body).get("web", {}).get("results", [])
        return [
            Hit(
                _plain(each["title"]),
                each["url"],
                _plain(each.get("description")),
                each.get("page_age") or "",
            )
            for each in results
        ]


@dataclass(frozen=True)
class Searxng:
    """A SearXNG server's JSON API."""

    base_url: str
    categories: str | None
    language: str | None
    name = "SearXNG"

    def request_for(self, query: Query) -> SearchRequest:
        return SearchRequest(
            f"{self.base_url.rstrip('/').removesuffix('/search')}/search",
            {
                "q": query.text,
                "format": "json",
                "categories": self.categories,
                "language": query.language or self.language,
                "time_range": query.freshness,
            },
        )

    def hits(self, answer: Download) -> list[Hit]:
        if answer.status == 403:
            raise ClawbusError(
                "It refused to answer in JSON. Add json to search.formats in its settings.yml."
            )
        _require_success(answer)
        data = json.loads(answer.body)
        if not data["results"] and data.get("unresponsive_engines"):
            raise ClawbusError("It found nothing, and some of its engines did not answer. Check its network.")
        return [
            Hit(each["title"], each["url"], each.get("content") or "", each.get("publishedDate") or "")
            for each in data["results"]
            if each.get("url")
        ]


@dataclass(frozen=True)
class DuckDuckGo:
    """DuckDuckGo's HTML page, which needs no key."""

    base_url: str | None
    name = "DuckDuckGo"

    def request_for(self, query: Query) -> SearchRequest:
        url = f"{self.base_url or 'https://html.duckduckgo.com'}/html/"
        return SearchRequest(url, {"q": query.text, "df": query.freshness and query.freshness[0]})

    def hits(self, answer: Download) -> list[Hit]:
        page = _results_page(answer)
        hits = []
        for result in page.find_class("result"):
            if (links := result.find_class("result__a")) and "result--ad" not in result.classes:
                link = links[0].get("href", "")
                snippet = "".join(each.text_content() for each in result.find_class("result__snippet"))
                hits.append(Hit(links[0].text_content(), _parameter(link, "uddg") or link, snippet))
        if not hits and not page.find_class("no-results"):
            raise ClawbusError(NO_RESULTS_PAGE)
        return hits


@dataclass(frozen=True)
class Bing:
    """Bing's HTML page, which needs no key."""

    base_url: str | None
    name = "Bing"

    def request_for(self, query: Query) -> SearchRequest:
        today = int(time.time() // 86_400)
        periods = {"day": "1", "week": "2", "month": "3", "year": f"5_{today - 365}_{today}"}
        return SearchRequest(
            f"{self.base_url or 'https://www.bing.com'}/search",
            {
                "q": query.text,
                "filters": query.freshness and f'ex1:"ez{periods[query.freshness]}"',
                "cc": query.country,
                "setlang": query.language,
            },
        )

    def hits(self, answer: Download) -> list[Hit]:
        page = _results_page(answer)
        hits = []
        for result in page.find_class("b_algo"):
            if (link := result.find(".//h2//a")) is not None:
                for badge in result.find_class("algoSlug_icon"):
                    badge.drop_tree()
                snippet = " ".join(each.text_content() for each in result.iterfind(".//p"))
                hits.append(Hit(link.text_content(), _behind_bing_link(link.get("href", "")), snippet))
        if not hits and not page.find_class("b_no"):
            raise ClawbusError(NO_RESULTS_PAGE)
        return hits


NO_RESULTS_PAGE = "It sent no page of results, and may be asking whether this is a robot."


def _require_success(answer: Download) -> None:
    if answer.status == 429:
        raise ClawbusError("Its rate limit or quota is used up (HTTP 429).")
    if not 200 <= answer.status < 300:
        raise ClawbusError(f"It answered with HTTP {answer.status}.")


def _results_page(answer: Download) -> lxml.html.HtmlElement:
    _require_success(answer)
    return lxml.html.document_fromstring(f"<html>{answer.text}")


def _plain(markup: str | None) -> str:
    return html.unescape(remove_tags(markup or "", which_ones=("strong",)))


def _parameter(url: str, name: str) -> str:
    return parse_qs(urlsplit(url).query).get(name, [""])[0]


def _behind_bing_link(link: str) -> str:
    """Returns a link's target. A click-counting link holds it as `a1` followed by base64."""
    if urlsplit(link).path == "/ck/a" and (target := _parameter(link, "u")).startswith("a1"):
        return base64.urlsafe_b64decode(f"{target[2:]}==").decode(errors="replace")
    return link
