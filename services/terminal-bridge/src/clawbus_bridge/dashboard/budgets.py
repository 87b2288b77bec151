"""How much of each budget is used, for the pages that show it."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Literal

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.budget import Limits
from clawbus_common.contracts.costs import CostReport, Spent
from clawbus_common.events.base import OWNER, Frozen

Scope = Literal["everyone", "agent", "others", "audience"]


class BudgetUse(Frozen):
    """One limit, and how much of it is used."""

    scope: Scope
    name: str
    kind: Literal["day", "month", "tokens"]
    used: float
    limit: float


def spent_by(report: CostReport, scope: Scope, name: str | None) -> Spent | None:
    """Returns the part of a report that a budget of this scope counts."""
    if scope == "everyone":
        return report.total
    if scope == "others":
        rows = _others(report)
        return reduce(add, rows) if rows else None
    return next(
        (row for row in report.by["agent" if scope == "agent" else "person"] if row.name == name), None
    )


def _others(report: CostReport) -> list[Spent]:
    return [row for row in report.by["person"] if row.name != str(OWNER)]


def budget_uses(config: Config, today: CostReport, month: CostReport) -> Iterator[BudgetUse]:
    """Yields every limit that is set, with its use today or this month."""
    for scope, name, limits in _limits(config, month):
        in_day, in_month = spent_by(today, scope, name), spent_by(month, scope, name)
        if limits.daily_usd is not None:
            used = in_day.usd if in_day else 0
            yield BudgetUse(scope=scope, name=name, kind="day", used=used or 0, limit=limits.daily_usd)
        if limits.monthly_usd is not None:
            used = in_month.usd if in_month else 0
            yield BudgetUse(scope=scope, name=name, kind="month", used=used or 0, limit=limits.monthly_usd)
        # It counts only models of unknown price, which most homes never use.
        if limits.daily_tokens is not None and in_month and in_month.unpriced_calls:
            used = in_day.unpriced_tokens if in_day else 0
            yield BudgetUse(scope=scope, name=name, kind="tokens", used=used, limit=limits.daily_tokens)


def _limits(config: Config, month: CostReport) -> Iterator[tuple[Scope, str, Limits]]:
    yield "everyone", "", config.budget
    for agent in config.agents.all:
        yield "agent", agent.id, agent.budget
    if _others(month):
        yield "others", "", config.budget.of_others
    for spent in month.by["person"]:
        if found := config.budget.of_audience(spent.name):
            yield "audience", spent.name, found[1]
