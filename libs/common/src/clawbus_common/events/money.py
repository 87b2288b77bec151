"""The ledger, on `control.ledger`. It holds no text, so it can outlive the sessions that it counts."""

from datetime import date, datetime
from typing import Literal, Self

from clawbus_common.events.base import Frozen, Usage

LEDGER = "control.ledger"
LEDGER_TOTALS = "control.ledger_totals"


class Charge(Frozen):
    call: str
    """The session's subject and the request's id. Every try of one request has the same."""
    agent_id: str
    audience: str
    cause: str
    model: str
    purpose: str
    day: date
    """In the user's time zone."""
    usd: float | None = None
    """Unset where the price is not known; then `tokens` is what counts."""
    tokens: int = 0
    per_turn: bool = False
    """Whether a limit needs the total for this cause."""

    @property
    def amount(self) -> float:
        return self.tokens if self.usd is None else self.usd

    def at(self, amount: float) -> Self:
        """The same call at another amount, in its own unit."""
        change = {"tokens": round(amount)} if self.usd is None else {"usd": round(float(amount), 12)}
        return self.model_copy(update=change)


class Accrual(Frozen):
    """The most that a call can have cost after some time, in the unit of its charge."""

    start: float
    per_second: float


class MoneyReserved(Frozen):
    """The most that a call can cost, set aside before it starts."""

    type: Literal["money.reserved"] = "money.reserved"
    charge: Charge
    holder: str
    """The runner, so that others can ask whether it still lives."""
    time: datetime | None = None
    accrual: Accrual | None = None
    """With `time`, what to charge if the runner dies. Without them, the whole reservation is."""


class MoneySettled(Frozen):
    type: Literal["money.settled"] = "money.settled"
    charge: Charge
    outcome: Literal["reported", "estimated", "unknown", "failed"]
    """`unknown` is charged the most that it can have cost, and `failed` nothing."""
    usage: Usage = Usage()
    output_usd: float = 0
    saved_usd: float = 0
    """What the provider's cache saved."""
    overrun: float = 0
    """What its model's price and `max_tokens` did not foresee, in the unit of the charge."""


class BudgetWarned(Frozen):
    type: Literal["budget.warned"] = "budget.warned"
    account: str
    limit: float


class LedgerTotals(Frozen):
    """What the ledger adds up to as far as `seq`, so that a new runner need not read it all."""

    type: Literal["ledger.totals"] = "ledger.totals"
    seq: int
    spent: dict[str, float]
    reserved: dict[str, MoneyReserved]
    warned: dict[str, float]
    overruns: dict[str, float] = {}  # noqa: RUF012 - pydantic copies defaults


MoneyEvent = MoneyReserved | MoneySettled | BudgetWarned | LedgerTotals
