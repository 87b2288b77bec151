"""Which limits a call falls under, and how much of its output they can cover. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.budget import Limits
from clawbus_common.contracts.costs import dollars
from clawbus_common.events.money import Charge
from clawbus_runner.money.balances import EVERYONE, OTHERS, Balances, account, is_owners

KINDS = {
    "turn": ("perTurnUsd", "for one turn", "Ask for less at a time"),
    "day": ("dailyUsd", "for today", "It starts again at midnight"),
    "month": ("monthlyUsd", "for this month", "It starts again next month"),
    "tokens": ("dailyTokens", "for today, on models of unknown price", "It starts again at midnight"),
}
WARN_FROM = 0.8
ROUNDING = 1e-9


@dataclass(frozen=True)
class Limit:
    account: str
    kind: str
    amount: float
    key: str
    """Where the config sets it."""
    is_visible: bool
    """Whether the caller may see its figures. Only the owner sees what counts anyone else's spending."""

    def figure(self, amount: float) -> str:
        return f"{amount:,.0f} tokens" if self.kind == "tokens" else dollars(amount)

    def standing(self, balances: Balances) -> str:
        used = self.figure(balances.spent.get(self.account, 0))
        return f"{used} of {self.figure(self.amount)} {KINDS[self.kind][1]} (`{self.key}`)"

    def is_nearly_spent(self, balances: Balances) -> bool:
        return (
            self.kind != "turn" and balances.spent.get(self.account, 0) + ROUNDING >= self.amount * WARN_FROM
        )

    def refusal(self, balances: Balances, needed: float) -> str:
        _, period, remedy = KINDS[self.kind]
        if not self.is_visible:
            return (
                f"A budget stopped this turn: too little is left {period}. "
                f"{remedy}, or the owner can raise `{self.key}` in clawbus.json."
            )
        return (
            f"A budget stopped this turn. Used: {self.standing(balances)}, and the next call could take "
            f"{self.figure(needed)}. {remedy}, or the owner can raise `{self.key}` in clawbus.json."
        )


def limits_for(config: Config, charge: Charge) -> list[Limit]:
    """Both those in dollars and those in tokens."""
    return [
        Limit(
            account(scope, kind, charge),
            kind,
            amount,
            f"{key}.{KINDS[kind][0]}",
            is_visible=is_owners(charge) or scope == charge.audience,
        )
        for scope, key, limits in _scopes(config, charge)
        for kind, amount in zip(
            KINDS,
            (limits.per_turn_usd, limits.daily_usd, limits.monthly_usd, limits.daily_tokens),
            strict=True,
        )
        if amount is not None
    ]


def _scopes(config: Config, charge: Charge) -> Iterator[tuple[str, str, Limits]]:
    """Each total that counts the charge, with its key and limits. A refusal names the first that is short."""
    if found := config.budget.of_audience(charge.audience):
        yield charge.audience, *found
    if not is_owners(charge):
        yield OTHERS, "budget.others", config.budget.of_others
    yield EVERYONE, "budget", config.budget
    if agent := config.agents.find(charge.agent_id):
        yield f"agent:{agent.id}", f"agents.list[{config.agents.all.index(agent)}].budget", agent.budget


@dataclass(frozen=True)
class Quote:
    """The most that a call can take, in dollars or in tokens: `fixed`, and `per_output` for each token written."""

    fixed: float
    per_output: float
    overrun: float = 0
    """The most by which the model's earlier calls have passed their quotes."""

    def after(self, spent: float) -> "Quote":
        """With room for the overrun, up to what is spent, so that one dear call shuts no small budget."""
        return Quote(self.fixed + min(self.overrun, spent), self.per_output)

    def at(self, output_tokens: int) -> float:
        return self.fixed + self.per_output * output_tokens

    def output_within(self, amount: float, wanted: int) -> int:
        """-1 where not even the input is covered."""
        if amount + ROUNDING < self.fixed:
            return -1
        return (
            min(wanted, int((amount + ROUNDING - self.fixed) / self.per_output))
            if self.per_output
            else wanted
        )
