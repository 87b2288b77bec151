"""Remembers which optional parts of a request a provider has refused, so that it is asked without them.

Such a request is refused before any work is done. Without this, one stale signature in the history would fail every
later message of its session.
"""

from hashlib import sha256

from cachetools import LRUCache, TTLCache
from pydantic_core import to_json

from clawbus_common.events.session import Json, Thinking
from clawbus_runner.models.catalogue import quirks
from clawbus_runner.models.catalogue.quirks import Workaround
from clawbus_runner.models.catalogue.routes import Target
from clawbus_runner.models.failures.faults import error_text
from clawbus_runner.models.parsing.exchange import Exchange
from clawbus_runner.models.requests.dialects import reasoning_in, without_reasoning

REMEMBERED_SECONDS = 3600


class Workarounds:
    """The workarounds that each model needs, and the blocks of reasoning that were refused."""

    def __init__(self) -> None:
        self._known: TTLCache[object, frozenset[Workaround]] = TTLCache(1024, REMEMBERED_SECONDS)
        self._refused_reasoning: LRUCache[bytes, bool] = LRUCache(50_000)

    def known_for(self, target: Target, level: Thinking | None) -> frozenset[Workaround]:
        """Returns the workarounds that this model has needed within the last hour."""
        return self._known.get(_key(target, level), frozenset())

    def remember(
        self, target: Target, level: Thinking | None, applied: frozenset[Workaround], messages: list[Json]
    ) -> None:
        """Keeps the workarounds that led to an answer.

        Reasoning is given up block by block, since later blocks are valid.
        """
        if "reasoning" in applied:
            self._refused_reasoning.update({_digest(each): True for each in messages if reasoning_in(each)})
        if (lasting := applied - {"reasoning"}) != self.known_for(target, level):
            self._known[_key(target, level)] = lasting

    def without_refused_reasoning(self, messages: list[Json], *, every: bool) -> list[Json]:
        """Returns the messages without the reasoning that was refused before, or without any if `every` is set."""

        def is_refused(message: Json) -> bool:
            return bool(reasoning_in(message) and (every or self._refused_reasoning.get(_digest(message))))

        if not (every or self._refused_reasoning):
            return messages
        return [without_reasoning(each) if is_refused(each) else each for each in messages]


def suggested_by(exchange: Exchange) -> list[Workaround]:
    """Returns the workarounds that a provider's error points to, likeliest first."""
    if exchange.status not in (400, 404, 422):
        return []
    return quirks.matches(quirks.WORKAROUND_PATTERNS, error_text(exchange.error))


def _key(target: Target, level: Thinking | None) -> object:
    return target.route, target.base_url, target.model_id, level


def _digest(message: Json) -> bytes:
    return sha256(to_json(reasoning_in(message))).digest()
