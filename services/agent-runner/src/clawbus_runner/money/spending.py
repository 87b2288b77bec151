"""Takes one call through the ledger: reserves its highest cost, then settles what it used."""

import math
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from clawbus_common.events.base import Origin, Usage
from clawbus_common.events.money import Accrual, Charge, MoneySettled
from clawbus_runner.money.ledger import Ledger, Reservation
from clawbus_runner.money.limits import Quote
from clawbus_runner.money.usage import Price, ReportedUsage

# Room for a tokenizer that counts more than our estimate, which already errs on the high side.
INPUT_MARGIN = 1.5
# Faster than the makers' own models write.
TOKENS_A_SECOND = 500
# For a model that bills in dollars and has no listed price. Its overrun stands for the rest.
LEAST_USD = 0.01
# Other models, such as Qwen and Grok, may think on past `max_tokens`.
CAPS_THINKING = re.compile(r"claude|gemini|/gpt-|/o\d")


@dataclass
class Spending:
    """The progress of one call, which its caller fills in and from which it is settled."""

    max_tokens: int
    reported: ReportedUsage | None = None
    """What it used, once that is known."""
    received_tokens: int = 0
    """What had arrived of an answer that did not end."""
    _began: float | None = None

    def begin(self) -> None:
        """Notes that the provider may be at work, and may charge, from now on."""
        self._began = time.monotonic()

    def cost_nothing(self) -> None:
        """Notes that the provider refused the call without doing any work."""
        self._began = None

    @property
    def is_billed(self) -> bool:
        return self._began is not None

    @property
    def possible_tokens(self) -> int:
        """The most that the model can have written by now."""
        seconds = 0 if self._began is None else time.monotonic() - self._began
        in_time = self.received_tokens + math.ceil(seconds * TOKENS_A_SECOND)
        return max(self.received_tokens, min(in_time, self.max_tokens))


@asynccontextmanager
async def spend(
    ledger: Ledger,
    price: Price | None,
    charge: Charge,
    origin: Origin,
    input_tokens: int,
    max_tokens: int,
    *,
    whole: bool = False,
) -> AsyncIterator[Spending]:
    """Reserves the most that a call can cost, and settles it when the block ends, however it ends."""
    most_input = int(input_tokens * INPUT_MARGIN)
    in_dollars = price is not None or ledger.has_billed_dollars(charge)
    charge = charge.model_copy(update={"usd": 0.0 if in_dollars else None})
    overrun = ledger.overrun(charge)
    if price or not in_dollars:
        input_rate, output_rate = price.highest_rates(most_input) if price else (1, 1)
        quote, start = Quote(most_input * input_rate, output_rate, overrun), input_tokens * input_rate
    else:
        quote, start = Quote(LEAST_USD, 0, overrun), LEAST_USD + overrun
    accrual = Accrual(start=start, per_second=quote.per_output * TOKENS_A_SECOND)
    reservation = await ledger.reserve(charge, origin, quote, max_tokens, accrual, whole=whole)
    spending = Spending(reservation.max_tokens)
    try:
        yield spending
    finally:
        at_most = start + quote.per_output * spending.possible_tokens

        def settlement() -> MoneySettled:
            if spending.reported:
                return _settlement(reservation, price, quote, spending.reported)
            if spending.is_billed:
                return MoneySettled(charge=reservation.charge.at(at_most), outcome="unknown")
            return MoneySettled(charge=reservation.charge.at(0), outcome="failed")

        ledger.settle(reservation, settlement)


def _settlement(
    reservation: Reservation, price: Price | None, quote: Quote, reported: ReportedUsage
) -> MoneySettled:
    """Prices a call by its reported usage, and works out by how much it passed its quote."""
    usage, held = reported.usage, reservation.charge
    input_usd, output_usd = price.of(usage, thought=bool(reported.thinking_tokens)) if price else (0, 0)
    listed, saved = input_usd + output_usd, 0.0
    if price and (usage.cache_read_tokens or usage.cache_write_tokens):
        saved = price.of(Usage(input_tokens=usage.input_tokens))[0] - input_usd
    billed = reported.cost if reported.is_openrouters or held.model.startswith("openrouter/") else None
    # A cost of zero for a model that has a price is a missing figure.
    usd = billed or (listed if price else billed if billed is not None else held.usd)
    scale = usd / listed if usd and listed else 1
    used = usage.input_tokens + usage.output_tokens
    uncapped = reported.uncounted_tokens if CAPS_THINKING.search(held.model) else reported.thinking_tokens
    foreseen = (
        quote.at(min(usage.output_tokens - uncapped, reservation.max_tokens)) if price or usd is None else 0
    )
    return MoneySettled(
        charge=held.model_copy(update={"usd": usd, "tokens": used}),
        outcome="estimated" if reported.is_estimated and not billed else "reported",
        usage=usage,
        output_usd=output_usd * scale,
        saved_usd=saved * scale,
        overrun=max((used if usd is None else usd) - foreseen, 0),
    )
