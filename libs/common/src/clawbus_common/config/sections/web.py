"""The `tools.web` section: fetching and searching the web."""

from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, IPvAnyNetwork

from clawbus_common.config.sections.base import HttpUrl, Section, Trimmed
from clawbus_common.text.i18n import tr

BROWSER = (
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/140.0.0.0 Safari/537.36"
)
# What Clash, sing-box, V2Ray and their kin hand out for every name in their "fake IP" mode.
BENCHMARK_RANGE = ip_network("198.18.0.0/15")
STAND_IN_RANGES = (BENCHMARK_RANGE, *map(ip_network, ("240.0.0.0/5", "fc00::/18", "fdfe:dcba:9876::/48")))
UNIQUE_LOCAL_RANGE = ip_network("fc00::/7")


def _host(value: str) -> str:
    if "://" in value:
        raise ValueError(tr("name only the host, such as nas.lan, nas.lan:8080 or *.example.com"))
    return value


Host = Annotated[Trimmed, AfterValidator(_host)]


class SsrfPolicy(Section):
    dangerously_allow_private_network: bool = False
    """Let `web_fetch` reach every private address."""
    allowed_hostnames: tuple[Host, ...] = ()
    """Further hosts for `allowHosts`."""
    allow_rfc2544_benchmark_range: bool = True
    """`false` takes 198.18.0.0/15 out of `standInRanges`."""
    allow_ipv6_unique_local_range: bool = False
    """Adds fc00::/7 to `standInRanges`."""


class Fetch(Section):
    enabled: bool = True
    """`false` takes the `web_fetch` tool away."""
    max_chars: int = Field(default=20_000, ge=100)
    """The most characters in one result, unless the model asks for more."""
    max_chars_cap: int = Field(default=50_000, ge=100)
    """The most characters that the model may ask for."""
    max_response_bytes: int = Field(default=2_000_000, ge=1000, le=10_000_000)
    """Reading a page stops after this many bytes, counted after decompression."""
    timeout_seconds: float = Field(default=30, gt=0)
    """The seconds that a whole call may take."""
    cache_ttl_minutes: float = Field(default=15, ge=0)
    """The minutes for which a page is kept, so that a call with an `offset` reads on in the same copy."""
    max_redirects: int = Field(default=5, ge=0, le=20)
    """The most redirects that are followed."""
    user_agent: Trimmed = Field(default=BROWSER, pattern=r"^[ -~]+$")
    """The User-Agent header."""
    readability: bool = True
    """`false` keeps navigation and footers."""
    allow_hosts: tuple[Host, ...] = ()
    """Private hosts that may be fetched, such as nas.lan:8080."""
    stand_in_ranges: tuple[IPvAnyNetwork, ...] = STAND_IN_RANGES
    """The addresses that a proxy in "fake IP" mode hands out."""
    ssrf_policy: SsrfPolicy = SsrfPolicy()
    """OpenClaw's spelling of the rules for private addresses."""

    @property
    def allowed_hosts(self) -> tuple[str, ...]:
        everything = ("*",) if self.ssrf_policy.dangerously_allow_private_network else ()
        return (*self.allow_hosts, *self.ssrf_policy.allowed_hostnames, *everything)

    @property
    def stand_ins(self) -> list[IPvAnyNetwork]:
        policy = self.ssrf_policy
        ranges = [
            r for r in self.stand_in_ranges if r != BENCHMARK_RANGE or policy.allow_rfc2544_benchmark_range
        ]
        return [*ranges, UNIQUE_LOCAL_RANGE] if policy.allow_ipv6_unique_local_range else ranges


class Engine(Section):
    base_url: HttpUrl | None = None
    """The engine's address."""


class Brave(Engine):
    api_key: Trimmed | None = None
    """Your Brave Search key. The default is `BRAVE_API_KEY`."""


class Searxng(Engine):
    categories: Trimmed | None = None
    """The categories to search."""
    language: Trimmed | None = None
    """The language of the results."""


OwnProvider = Literal["brave", "searxng", "duckduckgo", "bing"]
# OpenClaw's other providers. A config that names one loads, and searches as if it named none.
OtherProvider = Literal[
    "exa", "firecrawl", "gemini", "grok", "kimi", "minimax", "ollama", "perplexity", "tavily"
]


class Search(Section):
    enabled: bool = True
    """`false` takes the `web_search` tool away."""
    provider: Literal[OwnProvider, OtherProvider] | None = None
    """The search engine: `brave`, `searxng`, `duckduckgo` or `bing`. OpenClaw's others are accepted, and ignored."""
    api_key: Trimmed | None = None
    """Another name for `brave.apiKey`."""
    max_results: int = Field(default=5, ge=1, le=20)
    """The most results of one search."""
    timeout_seconds: float = Field(default=30, gt=0)
    """The seconds that a whole call may take."""
    brave: Brave = Brave()
    """Brave Search."""
    searxng: Searxng = Searxng()
    """A SearXNG instance."""
    duckduckgo: Engine = Engine()
    """DuckDuckGo, which needs no key."""
    bing: Engine = Engine()
    """Bing, which needs no key."""


class Web(Section):
    fetch: Fetch = Fetch()
    """The `web_fetch` tool."""
    search: Search = Search()
    """The `web_search` tool."""
    registries: bool = True
    """`false` makes commands ask for the package registries, as for any other host."""
