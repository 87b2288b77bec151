"""One call's way through the ledger."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from clawbus_common.events.base import Origin, Usage
from clawbus_common.events.money import Charge, MoneySettled
from clawbus_runner.money.ledger import Ledger, Reservation
from clawbus_runner.money.limits import Quote
from clawbus_runner.money.prices import Price

# Room for a tokenizer that counts more than our estimate, which already errs on the high side.
INPUT_MARGIN = 1.5


@dataclass
class Spending:
    """The caller says here how far the call came. Whatever it leaves open is charged in full."""

    max_tokens: int
    outcome: Literal["reported", "estimated", "unknown", "failed"] = "failed"
    usage: Usage = Usage()  # noqa: RUF009 - frozen

    def begin(self) -> None:
        self.outcome = "unknown"

    def cost_nothing(self) -> None:
        self.outcome = "failed"

    def used(self, reported: Usage, estimate: Usage) -> None:
        """Some providers report nothing, which must not pass for free."""
        self.outcome, self.usage = (
            ("reported", reported) if reported.input_tokens else ("estimated", estimate)
        )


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
    most_input = int(input_tokens * INPUT_MARGIN)
    input_rate, output_rate = price.dearest_rates(most_input) if price else (1, 1)
    charge = charge.model_copy(update={"usd": 0.0 if price else None})
    reservation = await ledger.reserve(
        charge, origin, Quote(most_input * input_rate, output_rate), max_tokens, whole=whole
    )
    spending = Spending(reservation.max_tokens)
    try:
        yield spending
    finally:
        ledger.settle(reservation, lambda: _settlement(reservation, price, spending))


def _settlement(reservation: Reservation, price: Price | None, spending: Spending) -> MoneySettled:
    usage = spending.usage
    if spending.outcome == "unknown":
        return MoneySettled(charge=reservation.charge, outcome="unknown")
    input_usd, output_usd = price.of(usage) if price else (0, 0)
    saved = 0.0
    if price and (usage.cache_read_tokens or usage.cache_write_tokens):
        saved = price.of(Usage(input_tokens=usage.input_tokens))[0] - input_usd
    amounts = {
        "usd": input_usd + output_usd if price else None,
        "tokens": usage.input_tokens + usage.output_tokens,
    }
    return MoneySettled(
        charge=reservation.charge.model_copy(update=amounts),
        outcome=spending.outcome,
        usage=usage,
        output_usd=output_usd,
        saved_usd=saved,
    )
