"""The credentials of signed-in browsers.

A credential is a bearer token in the page's own storage. A cookie would also go to every other port of
the host, and along with other sites' requests.
"""

import hmac
import secrets
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter

from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import Frozen
from clawbus_common.home.state_file import StateFile

SIGNED_IN_FOR = timedelta(days=30)
MOST_BROWSERS = 100


class Browser(Frozen):
    digest: str
    expires: datetime


BROWSERS = TypeAdapter(list[Browser])


def digest_of(config: LiveConfig, secret: str) -> str:
    """Hashes a secret with the gateway token as the key, so that changing the token ends every link and sign-in."""
    token = config.current.gateway.auth.token or ""
    return hmac.new(token.encode(), secret.encode(errors="replace"), "sha256").hexdigest()


class Credentials:
    """Issues, checks and revokes them. Only their digests are stored, in `state/dashboard/browsers.json`."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._file = StateFile(config.home.root / "state" / "dashboard" / "browsers.json", BROWSERS)

    def issue(self) -> str:
        credential, now = secrets.token_urlsafe(32), datetime.now(UTC)
        with self._file.changing() as browsers:
            browsers.append(Browser(digest=digest_of(self._config, credential), expires=now + SIGNED_IN_FOR))
            browsers[:] = [browser for browser in browsers if browser.expires > now][-MOST_BROWSERS:]
        return credential

    def revoke(self, credential: str) -> None:
        digest = digest_of(self._config, credential)
        with self._file.changing() as browsers:
            browsers[:] = [browser for browser in browsers if browser.digest != digest]

    def accepts(self, credential: str) -> bool:
        """Whether this is a signed-in browser's credential, or the gateway token."""
        digest, now = digest_of(self._config, credential), datetime.now(UTC)
        token = self._config.current.gateway.auth.token
        if token and hmac.compare_digest(digest, digest_of(self._config, token)):
            return True
        return any(browser.digest == digest and browser.expires > now for browser in self._file.read())


def bearer(authorization: str) -> str:
    """Returns the token in an `Authorization` header, or ""."""
    scheme, _, given = authorization.partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""
