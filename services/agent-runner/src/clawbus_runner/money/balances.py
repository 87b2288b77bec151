"""Folds the ledger's events into running totals. Pure."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from clawbus_common.events.base import OWNER
from clawbus_common.events.codec import Event
from clawbus_common.events.money import BudgetWarned, Charge, LedgerTotals, MoneyReserved, MoneySettled

EVERYONE = "all"
OTHERS = "others"
REMEMBERED = {"turn": 700, "day": 7, "tokens": 7, "month": 3}
"""How many periods of each kind keep their totals."""


def account(scope: str, kind: str, charge: Charge) -> str:
    """Names one running total, such as today's dollars of one agent."""
    period = {"turn": charge.cause, "month": f"{charge.day:%Y-%m}"}.get(kind, charge.day.isoformat())
    return f"{kind} {period} {scope}"


def _kind_and_period(name: str) -> tuple[str, str]:
    kind, period, _ = name.split(" ", 2)
    return kind, period


def is_owners(charge: Charge) -> bool:
    return charge.audience == str(OWNER)


def model_account(charge: Charge, kind: str = "day", whose: str = "") -> str:
    """Names the greatest overrun of the charge's model."""
    return account(f"model:{charge.model}{whose}", "tokens" if charge.usd is None else kind, charge)


def overrun_account(charge: Charge) -> str:
    """Names the overrun that a call reserves for.

    The owner's calls reserve only for the owner's overruns, or one guest's call could shut the owner out.
    """
    return model_account(charge, whose=f" {OWNER}" if is_owners(charge) else "")


def abandoned(held: MoneyReserved, now: datetime) -> MoneySettled:
    """Returns the settlement for a call whose runner is gone: the most that it can have cost by now."""
    charge = held.charge
    if held.time and held.accrual and now > held.time:
        accrued = held.accrual.start + held.accrual.per_second * (now - held.time).total_seconds()
        charge = charge.at(min(accrued, charge.amount))
    return MoneySettled(charge=charge, outcome="unknown")


def amounts(charge: Charge) -> dict[str, float]:
    """Returns what a charge adds to each total.

    All but the turn's total are kept whether or not they have a limit, so that a new limit counts the past too.
    """
    scopes = [EVERYONE, f"agent:{charge.agent_id}", charge.audience]
    if not is_owners(charge):
        scopes.append(OTHERS)
    if charge.usd is None:
        return {account(scope, "tokens", charge): charge.tokens for scope in scopes}
    kinds = ("day", "month", "turn") if charge.per_turn else ("day", "month")
    return {account(scope, kind, charge): charge.usd for scope in scopes for kind in kinds}


@dataclass
class Balances:
    """What is spent and reserved, as of the ledger's event `head`. An overrun is a cost above a call's quote."""

    head: int = 0
    spent: dict[str, float] = field(default_factory=dict)
    reserved: dict[str, MoneyReserved] = field(default_factory=dict)
    warned: dict[str, float] = field(default_factory=dict)
    overruns: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_totals(cls, totals: LedgerTotals) -> Self:
        return cls(
            totals.seq, dict(totals.spent), dict(totals.reserved), dict(totals.warned), dict(totals.overruns)
        )

    def add(self, seq: int, event: Event) -> None:
        """Folds in the ledger's next event."""
        self.head = seq
        match event:
            case MoneyReserved():
                self.reserved[event.charge.call] = event
            case MoneySettled():
                self.reserved.pop(event.charge.call, None)
                for name, amount in amounts(event.charge).items():
                    # Moved to the end, so that the totals stand in the order of their last use.
                    self.spent[name] = self.spent.pop(name, 0) + amount
                if event.overrun:
                    charge = event.charge
                    for name in {
                        model_account(charge),
                        model_account(charge, "month"),
                        overrun_account(charge),
                    }:
                        self.overruns[name] = max(self.overruns.get(name, 0), event.overrun)
            case BudgetWarned():
                self.warned[event.account] = event.limit

    def held(self, name: str) -> float:
        """Returns how much open reservations hold of one account."""
        return sum(amounts(each.charge).get(name, 0) for each in self.reserved.values())

    def totals(self) -> LedgerTotals:
        """Drops all but the periods that were used last, and returns a snapshot.

        It asks no clock, which may be wrong.
        """
        periods: dict[str, list[str]] = {kind: [] for kind in REMEMBERED}
        for kind, period in dict.fromkeys(map(_kind_and_period, reversed(self.spent))):
            periods[kind].append(period)
        kept = {(kind, period) for kind, most in REMEMBERED.items() for period in periods[kind][:most]}

        def is_current(name: str) -> bool:
            return _kind_and_period(name) in kept

        self.spent = {name: amount for name, amount in self.spent.items() if is_current(name)}
        self.warned = {name: limit for name, limit in self.warned.items() if is_current(name)}
        self.overruns = {name: amount for name, amount in self.overruns.items() if is_current(name)}
        return LedgerTotals(
            seq=self.head,
            spent=self.spent,
            reserved=self.reserved,
            warned=self.warned,
            overruns=self.overruns,
        )
