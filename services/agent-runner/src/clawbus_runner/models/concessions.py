"""Remembers which optional parts of a request a provider has objected to, so that it is asked without them.

Such a request is refused before any work is done. Without this, one stale signature in the history would
fail every later message of its session.
"""

from hashlib import sha256

from cachetools import LRUCache, TTLCache
from pydantic_core import to_json

from clawbus_common.events.session import Json, Thinking
from clawbus_runner.models import quirks
from clawbus_runner.models.dialects import reasoning_in, without_reasoning
from clawbus_runner.models.exchange import Exchange
from clawbus_runner.models.faults import words_of
from clawbus_runner.models.quirks import Concession
from clawbus_runner.models.routes import Target

REMEMBERED_SECONDS = 3600


class Concessions:
    def __init__(self) -> None:
        self._made: TTLCache[object, frozenset[Concession]] = TTLCache(1024, REMEMBERED_SECONDS)
        self._refused_reasoning: LRUCache[bytes, bool] = LRUCache(50_000)

    def made(self, target: Target, level: Thinking | None) -> frozenset[Concession]:
        return self._made.get(_key(target, level), frozenset())

    def remember(
        self, target: Target, level: Thinking | None, made: frozenset[Concession], messages: list[Json]
    ) -> None:
        """Keeps what led to an answer. Reasoning is given up block by block, since later blocks are valid."""
        if "reasoning" in made:
            self._refused_reasoning.update({_digest(each): True for each in messages if reasoning_in(each)})
        if (lasting := made - {"reasoning"}) != self.made(target, level):
            self._made[_key(target, level)] = lasting

    def without_refused_reasoning(self, messages: list[Json], *, every: bool) -> list[Json]:
        def is_refused(message: Json) -> bool:
            return bool(reasoning_in(message) and (every or self._refused_reasoning.get(_digest(message))))

        if not (every or self._refused_reasoning):
            return messages
        return [without_reasoning(each) if is_refused(each) else each for each in messages]


def objections(exchange: Exchange) -> list[Concession]:
    if exchange.status not in (400, 404, 422):
        return []
    return quirks.meanings(quirks.OBJECTIONS, words_of(exchange.error))


def _key(target: Target, level: Thinking | None) -> object:
    return target.route, target.base_url, target.model_id, level


def _digest(message: Json) -> bytes:
    return sha256(to_json(reasoning_in(message))).digest()
