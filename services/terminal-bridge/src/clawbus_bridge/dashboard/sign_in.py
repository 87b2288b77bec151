"""One-time codes, which `clawbus dashboard` puts into a link and a browser exchanges for a credential."""

import secrets

from cachetools import TTLCache

from clawbus_bridge.http.credentials import MOST_BROWSERS, digest_of
from clawbus_common.bus.rpc import Method
from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import Frozen

LINK_MINUTES = 10


class SignInLinkRequest(Frozen):
    pass


class SignInLink(Frozen):
    code: str
    host: str
    port: int
    """Where the bridge listens."""


NEW_LINK = Method("terminal-bridge", "dashboard_link", SignInLinkRequest, SignInLink)


class Codes:
    """The codes that are neither used nor expired. They are kept only in memory."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._unused: TTLCache[str, bool] = TTLCache(MOST_BROWSERS, LINK_MINUTES * 60)

    def issue(self) -> str:
        code = secrets.token_urlsafe(24)
        self._unused[digest_of(self._config, code)] = True
        return code

    def use(self, code: str) -> bool:
        """Spends a code, and returns whether it was valid."""
        return self._unused.pop(digest_of(self._config, code), False)
