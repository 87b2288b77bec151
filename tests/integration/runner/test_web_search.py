import asyncio

import pytest

from clawbus_common.config.sections.web import Search
from clawbus_runner.web.engines import Query
from clawbus_runner.web.search import search
from tests.fakes.web import BRAVE_KEY, SearchEngines, proxy_to

ENGINES = ("brave", "searxng", "duckduckgo", "bing")
QUERY = "杭州 a&b=c #1 +50%"


@pytest.fixture
async def engines():
    async with SearchEngines().running() as engines:
        engines.results = [
            (f"西湖 <{n}> & tea", f"https://example.com/{n}?a=1&b=%20~", f"if a<b && c>{n}")
            for n in range(1, 9)
        ]
        yield engines


async def ask(gateway, settings, **arguments):
    gateway.configure(tools={"web": {"search": settings}})
    return (await gateway.use_tools(("web_search", {"query": QUERY, **arguments})))[0]


@pytest.mark.parametrize("provider", ENGINES)
async def test_each_engine_gives_titles_addresses_and_snippets(gateway, engines, provider):
    settings = {"provider": provider, "apiKey": BRAVE_KEY, **engines.settings(*ENGINES)}
    result = await ask(gateway, settings, count=2, freshness="pw", language="zh", country="cn")
    assert result.lower().startswith(f"results from {provider}.")
    assert (
        "\n1. 西湖 <1> & tea\nhttps://example.com/1?a=1&b=%20~\nif a<b && c>1\n"
        "\n2. 西湖 <2> & tea\nhttps://example.com/2?a=1&b=%20~\nif a<b && c>2\n</untrusted-web-content-"
    ) in result
    [request] = engines.requests
    assert request.query["q"] == QUERY
    assert {"pw", "week", "w", 'ex1:"ez2"'} & set(request.query.values())

    engines.results = []
    assert (await ask(gateway, settings)).endswith("found nothing.")


async def test_without_a_key_a_blocked_engine_is_passed_over_and_then_not_waited_for(gateway, engines):
    engines.pages["/duckduckgo/html/"] = lambda _: asyncio.Future()
    settings = engines.settings("duckduckgo", "bing")
    assert (await ask(gateway, settings)).startswith("Results from Bing.")
    assert (await ask(gateway, settings)).startswith("Results from Bing.")
    assert [request.path.split("/")[1] for request in engines.requests] == ["duckduckgo", "bing", "bing"]


async def test_a_robot_check_is_not_taken_for_an_empty_result(gateway, engines):
    engines.serve("/duckduckgo/html/", "<html><body>Are you a duck?</body></html>", status=202)
    engines.serve("/bing/search", "")
    result = await ask(gateway, engines.settings("duckduckgo", "bing"))
    assert result.count("robot") == 2 and "BRAVE_API_KEY" in result


async def test_a_search_that_cannot_work_says_why(gateway, engines):
    keyless, brave = engines.settings("duckduckgo", "bing"), engines.settings("brave", "duckduckgo", "bing")
    assert "needs a key" in await ask(gateway, brave | {"provider": "brave"})
    assert "refused the key" in await ask(gateway, brave | {"apiKey": "wrong-key-0123456789"})
    assert "needs an address" in await ask(gateway, keyless | {"provider": "searxng"})
    assert "400 characters" in await ask(gateway, keyless, query="长" * 401)
    for status, cause in ((403, "search.formats"), (429, "rate limit"), (200, "expected format")):
        engines.serve("/searxng/search", "<html></html>", status=status)
        assert cause in await ask(gateway, keyless | engines.settings("searxng"))


async def test_the_key_and_the_proxy_come_from_the_environment(engines):
    settings = Search(
        brave={"baseUrl": "http://search.invalid/brave"}, **engines.settings("duckduckgo", "bing")
    )
    async with proxy_to(engines) as (proxy, asked):
        name, hits = await search(
            Query("tea", 3), settings, {"BRAVE_API_KEY": BRAVE_KEY, "HTTP_PROXY": proxy}
        )
    assert (name, len(hits)) == ("Brave", 3)
    assert asked == ["GET http://search.invalid/brave/res/v1/web/search?q=tea&count=3"]
