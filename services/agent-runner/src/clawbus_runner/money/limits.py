"""Works out which limits a call falls under, and how much of its output they can cover. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.budget import Limits
from clawbus_common.contracts.costs import dollars
from clawbus_common.events.money import Charge
from clawbus_common.text.i18n import tr, translatable
from clawbus_runner.money.balances import EVERYONE, OTHERS, Balances, account, is_owners


class LimitKind(NamedTuple):
    """A kind of limit: its key in the config, and the messages about it."""

    key: str
    standing: str
    refusal: str
    """For a caller who may not see the figures."""
    remedy: str


KINDS = {
    "turn": LimitKind(
        "perTurnUsd",
        translatable("{used} of {limit} for one turn (`{key}`)"),
        translatable("A budget stopped this turn: too little is left for one turn. {remedy}"),
        translatable("Ask for less at a time, or the owner can raise `{key}` in clawbus.json."),
    ),
    "day": LimitKind(
        "dailyUsd",
        translatable("{used} of {limit} for today (`{key}`)"),
        translatable("A budget stopped this turn: too little is left for today. {remedy}"),
        translatable("It starts again at midnight, or the owner can raise `{key}` in clawbus.json."),
    ),
    "month": LimitKind(
        "monthlyUsd",
        translatable("{used} of {limit} for this month (`{key}`)"),
        translatable("A budget stopped this turn: too little is left for this month. {remedy}"),
        translatable("It starts again next month, or the owner can raise `{key}` in clawbus.json."),
    ),
    "tokens": LimitKind(
        "dailyTokens",
        translatable("{used} of {limit} for today, on models of unknown price (`{key}`)"),
        translatable(
            "A budget stopped this turn: too little is left for today, on models of unknown price. {remedy}"
        ),
        translatable("It starts again at midnight, or the owner can raise `{key}` in clawbus.json."),
    ),
}
WARN_FROM = 0.8
ROUNDING = 1e-9


@dataclass(frozen=True)
class Limit:
    """One configured limit on one running total."""

    account: str
    kind: str
    amount: float
    key: str
    """Where the config sets it."""
    is_visible: bool
    """Whether the caller may see its figures. Only the owner sees what counts anyone else's spending."""

    def figure(self, amount: float) -> str:
        """Formats an amount in this limit's unit."""
        return (
            tr("{count} tokens", count=format(amount, ",.0f")) if self.kind == "tokens" else dollars(amount)
        )

    def standing(self, balances: Balances) -> str:
        """Words how much of the limit is used."""
        used = self.figure(balances.spent.get(self.account, 0))
        return tr(KINDS[self.kind].standing, used=used, limit=self.figure(self.amount), key=self.key)

    def is_nearly_spent(self, balances: Balances) -> bool:
        return (
            self.kind != "turn" and balances.spent.get(self.account, 0) + ROUNDING >= self.amount * WARN_FROM
        )

    def refusal(self, balances: Balances, needed: float) -> str:
        """Words why a call that could take `needed` was refused."""
        kind = KINDS[self.kind]
        remedy = tr(kind.remedy, key=self.key)
        if not self.is_visible:
            return tr(kind.refusal, remedy=remedy)
        return tr(
            "A budget stopped this turn. Used: {standing}, and the next call could take {needed}. {remedy}",
            standing=self.standing(balances),
            needed=self.figure(needed),
            remedy=remedy,
        )

    def warning(self, balances: Balances, audience: str) -> str:
        """Tells the owner that the limit is nearly spent, and by whom if it is `audience`'s own."""
        standing = self.standing(balances)
        if self.account.endswith(f" {audience}"):
            return tr(
                "A budget is 80% used by {audience}: {standing}. Turns stop when it is spent.",
                audience=audience,
                standing=standing,
            )
        return tr("A budget is 80% used: {standing}. Turns stop when it is spent.", standing=standing)


def limits_for(config: Config, charge: Charge) -> list[Limit]:
    """Returns every limit that counts a charge, in dollars or in tokens."""
    return [
        Limit(
            account(scope, kind, charge),
            kind,
            amount,
            f"{key}.{KINDS[kind].key}",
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
    """Yields each total that counts the charge, with its key and limits. A refusal names the first that is short."""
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
        """Returns the quote with room for the overrun, up to what is spent, so that one costly call shuts no small
        budget.
        """
        return Quote(self.fixed + min(self.overrun, spent), self.per_output)

    def at(self, output_tokens: int) -> float:
        return self.fixed + self.per_output * output_tokens

    def output_within(self, amount: float, wanted: int) -> int:
        """Returns how many of the wanted output tokens an amount covers, or -1 if not even the input."""
        if amount + ROUNDING < self.fixed:
            return -1
        return (
            min(wanted, int((amount + ROUNDING - self.fixed) / self.per_output))
            if self.per_output
            else wanted
        )
