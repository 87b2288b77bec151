"""Handles one delivered event: performs it if it is an open request, then lets the core decide.

Recovery is this same code, run on a redelivery.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import Protocol
from weakref import WeakValueDictionary

from cachetools import LRUCache

from clawbus_common.bus.cancellation import stop
from clawbus_common.bus.consumer import Delivery, LeaseLost, NotYet
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.contracts.queue_depth import QueueDepth, QueueDepthRequest
from clawbus_common.events.codec import Event
from clawbus_common.events.session import RequestAbandoned, RequestRetried, ToolStarted
from clawbus_common.events.steering import TimerFired, TimerSet
from clawbus_common.runtime.clocks import JUMP_SECONDS
from clawbus_runner.core.recovery import MOST_TRIES, crash_notice, recovery_action
from clawbus_runner.core.state import Pending, State
from clawbus_runner.core.tool_results import finished
from clawbus_runner.turns.journal import EventStore, Journal

logger = logging.getLogger(__name__)

CACHED_SESSIONS = 256
OUTCOME_UNKNOWN = (
    "Outcome unknown: Clawbus was interrupted while this call ran, and did not run it again. "
    "Check whether it took effect before you repeat it."
)


Claim = Callable[[], Awaitable[None]]
"""To be awaited just before a side effect. It returns only in the one runner that may cause it."""


class Performer(Protocol):
    async def perform(self, state: State, pending: Pending, claim: Claim) -> Sequence[Event]:
        """Returns the events to record, of which the last is the request's result."""


class Runner:
    def __init__(self, log: EventStore, performer: Performer) -> None:
        self._log = log
        self._performer = performer
        self._recent = LRUCache[str, Journal](CACHED_SESSIONS)
        self._in_use = WeakValueDictionary[str, Journal]()
        # Last tries take turns, so that a request which kills the process takes no other's last try with it.
        self._last_try = asyncio.Lock()

    async def handle(self, delivery: Delivery) -> None:
        record = delivery.record
        journal = self._in_use.get(record.subject) or Journal(self._log, record.subject)
        self._in_use[record.subject] = self._recent[record.subject] = journal
        await journal.include(record)
        if delivery.count > 1:
            await journal.refresh()
        if pending := journal.state.pending_at(record.seq):
            try:
                await self._settle(journal, pending, delivery)
            except NotYet as wait:
                await _wait_no_longer_than_set(journal, pending, delivery, wait)
        await self._advance(journal, delivery.count)

    async def waiting(self, wanted: QueueDepthRequest) -> QueueDepth:
        journal = self._in_use.get(wanted.subject) or Journal(self._log, wanted.subject)
        await journal.refresh()
        return QueueDepth(count=len(journal.state.queue))

    async def _settle(self, journal: Journal, pending: Pending, delivery: Delivery) -> None:
        request_id = pending.request.id
        match action := recovery_action(pending, delivery.count):
            case "leave":
                raise LeaseLost
            case "outcome_unknown":
                await journal.record(pending, finished(journal.state, request_id, "unknown", OUTCOME_UNKNOWN))
            case "abandon":
                await journal.record(pending, _abandoned(journal.state, request_id))
            case "perform":
                await self._perform(journal, pending, delivery)
            case "retry" | "last_try":
                async with self._last_try if action == "last_try" else nullcontext():
                    if await journal.record(pending, RequestRetried(request=request_id)):
                        await self._perform(journal, pending, delivery)

    async def _perform(self, journal: Journal, pending: Pending, delivery: Delivery) -> None:
        def not_started(state: State) -> bool:
            current = state.pending_at(pending.seq)
            return current is not None and current.started_on is None

        async def claim() -> None:
            # The record of an earlier start may be among what was lost.
            if delivery.is_restored:
                await journal.record(
                    pending, finished(journal.state, pending.request.id, "unknown", OUTCOME_UNKNOWN)
                )
                raise LeaseLost
            started = ToolStarted(request=pending.request.id, delivery=delivery.count)
            if not await journal.append_if(not_started, started, pending.origin):
                raise LeaseLost

        work = asyncio.create_task(self._performer.perform(journal.state, pending, claim))
        watch = asyncio.create_task(journal.settled(pending))
        try:
            await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watch.cancel()
            # A tool ends its processes when it is cancelled, which must be over before we are.
            await stop(work)
        if work.cancelled():
            return watch.result()
        for event in work.result():
            await journal.record(pending, event)
        return None

    async def _advance(self, journal: Journal, delivery: int) -> None:
        try:
            await journal.advance()
        except BUS_ERRORS:
            raise
        except Exception:
            turn = journal.state.turn
            if delivery < MOST_TRIES or turn is None:
                raise
            logger.exception("Cannot decide how %s goes on; setting its turn aside", journal.subject)
            abandoned = _abandoned(journal.state, turn.id)
            await journal.append_if(lambda state: state.turn is turn, abandoned, turn.origin)
            await journal.advance()


def _abandoned(state: State, request_id: str) -> RequestAbandoned:
    asked = state.command.message if state.command else state.turn and state.turn.message
    return RequestAbandoned(request=request_id, reason=crash_notice(asked.language if asked else "en"))


async def _wait_no_longer_than_set(
    journal: Journal, pending: Pending, delivery: Delivery, wait: NotYet
) -> None:
    """Hands a timer back. If the clock has been set back since, it runs for its length and not until its time."""
    timer = pending.request
    if not isinstance(timer, TimerSet):
        raise wait
    length = max((timer.due - delivery.record.time).total_seconds(), 0)
    if wait.seconds <= length + JUMP_SECONDS:
        raise wait
    if delivery.count == 1:
        raise NotYet(length)
    await journal.record(pending, TimerFired(request=timer.id))
