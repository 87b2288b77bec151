"""The settings that a bot's connection is made from."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from clawbus_common.config.sections.channels import Account


class Connection(NamedTuple):
    token: str
    api_root: str
    proxy: str | None


def connection_for(settings: Account, environment: Mapping[str, str]) -> Connection:
    def variable(name: str) -> str:
        return (environment.get(name) or environment.get(name.upper()) or "").strip()

    root, proxy = urlsplit(settings.api_root), settings.proxy
    # A plain HTTP root is a server of one's own, nearby.
    if not proxy and root.scheme == "https":
        is_direct = proxy_bypass_environment(root.netloc, {"no": variable("no_proxy")})
        proxy = None if is_direct else variable("https_proxy") or variable("all_proxy") or None
    return Connection(settings.bot_token or "", settings.api_root, proxy)
