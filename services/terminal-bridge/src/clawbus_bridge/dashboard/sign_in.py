"""Links that sign a browser in, and the credentials that they are exchanged for.

A credential is a bearer token in the page's own storage. A cookie would also go to every other port of
the host, and along with other sites' requests.
"""

import hmac
import secrets
from datetime import UTC, datetime, timedelta

from cachetools import TTLCache
from pydantic import TypeAdapter

from clawbus_common.bus.rpc import Method
from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import Frozen
from clawbus_common.home.state_file import StateFile

LINK_MINUTES = 10
SIGNED_IN_FOR = timedelta(days=30)
MOST_BROWSERS = 100


class LinkWanted(Frozen):
    pass


class Link(Frozen):
    code: str
    host: str
    port: int
    """Where the bridge listens."""


NEW_LINK = Method("terminal-bridge", "dashboard_link", LinkWanted, Link)


class Browser(Frozen):
    digest: str
    expires: datetime


BROWSERS = TypeAdapter(list[Browser])


def _digest(config: LiveConfig, secret: str) -> str:
    """Keyed with the gateway token, so that changing the token ends every link and sign-in."""
    token = config.current.gateway.auth.token or ""
    return hmac.new(token.encode(), secret.encode(errors="replace"), "sha256").hexdigest()


class Codes:
    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._unused: TTLCache[str, bool] = TTLCache(MOST_BROWSERS, LINK_MINUTES * 60)

    def issue(self) -> str:
        code = secrets.token_urlsafe(24)
        self._unused[_digest(self._config, code)] = True
        return code

    def use(self, code: str) -> bool:
        return self._unused.pop(_digest(self._config, code), False)


class Credentials:
    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._file = StateFile(config.home.root / "state" / "dashboard" / "browsers.json", BROWSERS)

    def issue(self) -> str:
        credential, now = secrets.token_urlsafe(32), datetime.now(UTC)
        with self._file.changing() as browsers:
            browsers.append(Browser(digest=_digest(self._config, credential), expires=now + SIGNED_IN_FOR))
            browsers[:] = [browser for browser in browsers if browser.expires > now][-MOST_BROWSERS:]
        return credential

    def revoke(self, credential: str) -> None:
        digest = _digest(self._config, credential)
        with self._file.changing() as browsers:
            browsers[:] = [browser for browser in browsers if browser.digest != digest]

    def accepts(self, credential: str) -> bool:
        """The gateway token counts as one."""
        digest, now = _digest(self._config, credential), datetime.now(UTC)
        token = self._config.current.gateway.auth.token
        if token and hmac.compare_digest(digest, _digest(self._config, token)):
            return True
        return any(browser.digest == digest and browser.expires > now for browser in self._file.read())


def bearer(authorization: str) -> str:
    scheme, _, given = authorization.partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""
