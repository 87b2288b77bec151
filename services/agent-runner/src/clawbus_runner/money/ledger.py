"""Reserves money before a call and settles it afterwards, by compare-and-append, so all runners share one limit."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime

from clawbus_common.access.session_keys import key_for
from clawbus_common.bus.client import NoResponders
from clawbus_common.bus.log import BUS_ERRORS, Conflict
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Event
from clawbus_common.events.money import (
    LEDGER,
    LEDGER_TOTALS,
    Accrual,
    BudgetWarned,
    Charge,
    LedgerTotals,
    MoneyReserved,
    MoneySettled,
)
from clawbus_common.runtime.service import Service
from clawbus_runner.money.balances import Balances, abandoned, model_account, overrun_account
from clawbus_runner.money.limits import Limit, Quote, limits_for

logger = logging.getLogger(__name__)

TOTALS_EVERY = 500
WAIT_SECONDS = 0.05
SWEEP_SECONDS = 3
# An answer cut shorter than this is seldom worth its price.
SHORTEST_ANSWER = 1024


class OverBudget(ClawbusError):
    """A limit cannot cover a call. The message says which, and is shown to the user."""


@dataclass(frozen=True)
class Reservation:
    """Money that is held for one call, and the longest answer that it covers."""

    charge: Charge
    origin: Origin
    max_tokens: int
    is_recorded: bool
    """Whether it is in the ledger. A free call has nothing to reserve."""


class Ledger:
    """One runner's view of the shared ledger, through which it reserves and settles its calls."""

    def __init__(self, service: Service, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._service = service
        self._log = service.log
        self._clock = clock
        self._holder = uuid.uuid4().hex
        self._balances = Balances()
        self._lock = asyncio.Lock()
        self._since_totals = 0
        self._in_flight: set[str] = set()
        self._never_begun: set[str] = set()
        """Calls that were stopped, or lost the broker, while their reservation was being appended."""
        self._settling: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Ledger"]:
        """Loads the balances and, while the block runs, settles the reservations of runners that have died."""
        totals = await self._log.last(LEDGER_TOTALS)
        if totals and isinstance(totals.event, LedgerTotals):
            self._balances = Balances.from_totals(totals.event)
        await self.balances()
        # Other runners ask here whether the holder of a reservation is still alive.
        async with self._log.client.answering(f"ping.holder.{self._holder}", lambda _: b""):
            sweeping = asyncio.create_task(self._sweep())
            try:
                yield self
            finally:
                sweeping.cancel()
                if self._settling:
                    await asyncio.wait(self._settling, timeout=2)

    @property
    def today(self) -> date:
        return self._clock().astimezone(self._service.config.current.timezone).date()

    async def balances(self) -> Balances:
        """Returns the balances, after reading what other runners have appended."""
        async with self._lock:
            await self._catch_up()
        return self._balances

    def overrun(self, charge: Charge) -> float:
        """Returns the most by which a call to this model has passed its quote today."""
        return self._balances.overruns.get(overrun_account(charge), 0)

    def has_billed_dollars(self, charge: Charge) -> bool:
        """Says whether the provider of a model with no listed price has named a cost this month."""
        return model_account(charge.model_copy(update={"usd": 0.0}), "month") in self._balances.overruns

    async def reserve(
        self,
        charge: Charge,
        origin: Origin,
        quote: Quote,
        max_tokens: int,
        accrual: Accrual,
        *,
        whole: bool = False,
    ) -> Reservation:
        """Reserves a call's highest cost, with a shorter answer if need be. Raises `OverBudget` once the money is
        spent.

        It waits while other calls merely hold the money. `whole` is for a call whose output cannot be cut to fit.
        """
        if quote.at(max_tokens) + quote.overrun == 0:
            return Reservation(charge, origin, max_tokens, is_recorded=False)
        is_fresh = False
        while True:
            charge = charge.model_copy(update={"day": self.today})
            limits = limits_for(self._service.config.current, charge)
            limits = [limit for limit in limits if (limit.kind == "tokens") == (charge.usd is None)]
            async with self._lock:
                if earlier := self._balances.reserved.get(charge.call):
                    await self._append(self._orphan_settlement(earlier), origin)
                    continue
                # What is spent only grows, so balances that are out of date can refuse nothing wrongly.
                affordable = self._affordable(limits, quote, max_tokens, whole)
                if all(
                    self._output_within(each, quote, max_tokens, self._balances.held(each.account))
                    >= affordable
                    for each in limits
                ):
                    per_turn = any(each.kind == "turn" for each in limits)
                    held = charge.at(quote.at(affordable) + quote.overrun).model_copy(
                        update={"per_turn": per_turn}
                    )
                    event = MoneyReserved(
                        charge=held, holder=self._holder, time=self._clock(), accrual=accrual
                    )
                    self._never_begun.add(held.call)
                    won = await self._append(event, origin)
                    self._never_begun.discard(held.call)
                    if won:
                        self._in_flight.add(held.call)
                        return Reservation(held, origin, affordable, is_recorded=True)
                    continue
            if is_fresh:
                await asyncio.sleep(WAIT_SECONDS)
            await self.balances()
            is_fresh = True

    def settle(self, reservation: Reservation, settlement: Callable[[], MoneySettled]) -> None:
        """Appends a call's settlement in the background, so that the turn need not wait and may even be stopped."""
        task = asyncio.create_task(self._settle(reservation, settlement))
        self._settling.add(task)
        task.add_done_callback(self._settling.discard)

    def _spent(self, limit: Limit) -> float:
        return self._balances.spent.get(limit.account, 0)

    def _output_within(self, limit: Limit, quote: Quote, wanted: int, held: float = 0) -> int:
        spent = self._spent(limit)
        return quote.after(spent + held).output_within(limit.amount - spent - held, wanted)

    def _affordable(self, limits: list[Limit], quote: Quote, wanted: int, whole: bool) -> int:
        """Returns how many of the wanted output tokens every limit covers. Raises `OverBudget` if too few."""
        least = wanted if whole else min(wanted, SHORTEST_ANSWER)
        for limit in limits:
            wanted = self._output_within(limit, quote, wanted)
            if wanted < least:
                raise OverBudget(limit.refusal(self._balances, quote.after(self._spent(limit)).at(least)))
        return wanted

    async def _settle(self, reservation: Reservation, settlement: Callable[[], MoneySettled]) -> None:
        call = reservation.charge.call

        def is_open() -> bool:
            held = self._balances.reserved.get(call)
            return not reservation.is_recorded or (held is not None and held.holder == self._holder)

        try:
            event = settlement()
            while True:
                try:
                    async with self._lock:
                        while is_open() and not await self._append(event, reservation.origin):
                            pass
                    break
                except BUS_ERRORS:
                    await asyncio.sleep(WAIT_SECONDS * 4)
            with suppress(*BUS_ERRORS):
                await self._warn(event.charge, reservation.origin)
                await self._save_totals()
        finally:
            self._in_flight.discard(call)

    async def _warn(self, charge: Charge, origin: Origin) -> None:
        """Tells the owner, once for each limit, that it is nearly spent."""
        config = self._service.config.current
        for limit in limits_for(config, charge):
            async with self._lock:
                won = False
                while (
                    not won
                    and limit.amount
                    and limit.is_nearly_spent(self._balances)
                    and self._balances.warned.get(limit.account) != limit.amount
                ):
                    won = await self._append(BudgetWarned(account=limit.account, limit=limit.amount), origin)
            if won:
                text = limit.warning(self._balances, charge.audience)
                logger.warning("%s", text)
                await self._tell_owner(f"budget:{limit.account}:{limit.amount}", text)

    async def _tell_owner(self, reply_id: str, text: str) -> None:
        """Sends a text to the owner's chat. Without Telegram, it waits for the next `clawbus chat`."""
        config, since = self._service.config.current, self._balances.head
        agent_id = config.agents.default.id
        chat = config.owners_chat(agent_id) or Address(channel="cli", chat=key_for(agent_id))
        reply = ReplyReady(id=reply_id, to=chat, in_reply_to=(), text=text)
        while True:
            with suppress(*BUS_ERRORS):
                return await self._log.send_reply(reply, Origin(cause=reply_id), since=since)
            await asyncio.sleep(WAIT_SECONDS * 4)

    async def _save_totals(self) -> None:
        if self._since_totals >= TOTALS_EVERY:
            self._since_totals = 0
            await self._log.append(LEDGER_TOTALS, self._balances.totals(), Origin(cause="ledger"))

    async def _sweep(self) -> None:
        """Settles what dead runners had reserved, so that nobody waits for it for ever."""
        missed: list[MoneyReserved] = []
        while True:
            with suppress(*BUS_ERRORS):
                reserved = list((await self.balances()).reserved.values())
                # Twice in a row, since after a broker's restart a living runner may not be back yet.
                earlier, missed = missed, [held for held in reserved if await self._is_abandoned(held)]
                for held in missed:
                    if held in earlier:
                        async with self._lock:
                            if self._balances.reserved.get(held.charge.call) is held:
                                await self._append(
                                    self._orphan_settlement(held), Origin(cause=held.charge.cause)
                                )
            await asyncio.sleep(SWEEP_SECONDS)

    def _orphan_settlement(self, held: MoneyReserved) -> MoneySettled:
        """Returns the settlement for a reservation that its caller will not settle."""
        if held.holder == self._holder and held.charge.call in self._never_begun:
            return MoneySettled(charge=held.charge.at(0), outcome="failed")
        return abandoned(held, self._clock())

    async def _is_abandoned(self, held: MoneyReserved) -> bool:
        if held.holder == self._holder:
            return held.charge.call not in self._in_flight
        try:
            await self._log.client.request(f"ping.holder.{held.holder}", timeout=1)
        except NoResponders:
            return True
        except TimeoutError:
            pass
        return False

    async def _append(self, event: Event, origin: Origin) -> bool:
        """Appends an event unless another runner was first, and says whether it did."""
        try:
            record = await self._log.append(LEDGER, event, origin, after=self._balances.head)
        except Conflict:
            await self._catch_up()
            return False
        self._balances.add(record.seq, record.event)
        self._since_totals += 1
        return True

    async def _catch_up(self) -> None:
        async for record in self._log.read(LEDGER, after=self._balances.head):
            self._balances.add(record.seq, record.event)
            self._since_totals += 1
