"""The settings that a bot's connection is made from."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from clawbus_common.config.sections.channels import Account


class ConnectionSettings(NamedTuple):
    """All that `BotApi` needs. A bot restarts when any of it changes."""

    token: str
    api_root: str
    proxy: str | None


def connection_for(settings: Account, environment: Mapping[str, str]) -> ConnectionSettings:
    """Returns an account's token, API root and proxy, which is the environment's unless it has its own."""

    def variable(name: str) -> str:
        return (environment.get(name) or environment.get(name.upper()) or "").strip()

    root, proxy = urlsplit(settings.api_root), settings.proxy
    # A plain HTTP root is a server of one's own, nearby.
    if not proxy and root.scheme == "https":
        is_direct = proxy_bypass_environment(root.netloc, {"no": variable("no_proxy")})
        proxy = None if is_direct else variable("https_proxy") or variable("all_proxy") or None
    return ConnectionSettings(settings.bot_token or "", settings.api_root, proxy)
