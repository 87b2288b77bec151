"""Limits how far one session can run ahead of its answers, since the router takes all messages in one line."""

from time import monotonic

from cachetools import LRUCache

from clawbus_bridge.http.errors import too_many
from clawbus_common.text.i18n import tr

BURST = 500
A_SECOND = 20
MOST_SESSIONS = 4096


class SessionRateLimiter:
    """A leaky bucket for each session. An answer drains it too, so one who waits for answers is never held."""

    def __init__(self) -> None:
        self._empty_at: LRUCache[str, int] = LRUCache(MOST_SESSIONS)
        """On a clock that ticks once for each message that leaks."""

    def sent(self, session: str) -> None:
        """Counts a message, or raises a 429 if the session is too far ahead."""
        now = int(monotonic() * A_SECOND)
        empty_at = max(self._empty_at.get(session, now), now) + 1
        if empty_at - now > BURST:
            raise too_many(
                tr(
                    "Too many messages without waiting for answers: the limit is {burst}, then {rate} a second.",
                    burst=BURST,
                    rate=A_SECOND,
                )
            )
        self._empty_at[session] = empty_at

    def answered(self, session: str) -> None:
        if session in self._empty_at:
            self._empty_at[session] -= 1
