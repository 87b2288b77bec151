"""Chooses the proxy for a request, for models and for the web alike."""

from collections.abc import Mapping
from typing import Protocol

from clawbus_runner.web.addresses import is_listed

# A proxy's own loopback and Docker host are not ours, so these never go through it.
THIS_MACHINE = ("localhost", "127.0.0.0/8", "::1", "0.0.0.0", "host.docker.internal")


class Url(Protocol):
    """The parts of a URL that choose its proxy. Both httpx's URLs, which litellm uses, and httpx2's have them."""

    @property
    def scheme(self) -> str: ...
    @property
    def host(self) -> str: ...
    @property
    def port(self) -> int | None: ...


def port_of(url: Url) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def proxy_for(url: Url, environment: Mapping[str, str]) -> str | None:
    """Returns the proxy that the environment names for a URL, or `None` for a direct connection."""

    def variable(name: str) -> str:
        return (environment.get(name) or environment.get(name.upper()) or "").strip()

    proxy = variable(f"{url.scheme}_proxy") or variable("all_proxy")
    direct = [*THIS_MACHINE, *variable("no_proxy").replace(",", " ").split()]
    if not proxy or is_listed(url.host, port_of(url), direct, subdomains=True):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
