"""`budget`, for everyone and for an agent. `null` lifts a limit."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from clawbus_common.config.sections.base import Section, Trimmed

Usd = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Limits(Section):
    per_turn_usd: Usd | None = None
    """The most US dollars that one message may cost, with all the work that it causes."""
    daily_usd: Usd | None = None
    """The most US dollars to spend in a calendar day. `null` lifts the limit."""
    monthly_usd: Usd | None = None
    """The most US dollars to spend in a calendar month."""
    daily_tokens: NonNegativeInt | None = None
    """The most tokens to use in a day on paid models whose price is not known. `null` lifts the limit."""


class AgentBudget(Limits):
    downgrade_to: Trimmed | None = None
    """The model that answers once a daily or monthly budget is 80% used."""


class Budget(AgentBudget):
    daily_usd: Usd | None = 10
    daily_tokens: NonNegativeInt | None = 5_000_000
    others: Limits = Limits()
    """Limits for all guests and groups together. The default is half of each daily and monthly limit above."""
    people: dict[str, Limits] = Field(default_factory=dict)
    """Limits for each guest, by their id, or `"*"` for everyone."""
    groups: dict[str, Limits] = Field(default_factory=dict)
    """Limits for groups, by chat id or `"*"`."""

    @property
    def of_others(self) -> Limits:
        """`others` with its defaults, which leave the owner something whatever the rest do."""
        halves = {
            "daily_usd": self.daily_usd and self.daily_usd / 2,
            "monthly_usd": self.monthly_usd and self.monthly_usd / 2,
            "daily_tokens": self.daily_tokens and self.daily_tokens // 2,
        }
        given = self.others.model_fields_set
        return self.others.model_copy(update={key: half for key, half in halves.items() if key not in given})

    def of_audience(self, audience: str) -> tuple[str, Limits] | None:
        """Returns the config key that sets a person's or a group's own limits, and those limits."""
        kind, _, who = audience.partition(":")
        section, listed = ("people", self.people) if kind == "person" else ("groups", self.groups)
        name = next((name for name in (who, who.rpartition(":")[2], "*") if name in listed), None)
        return (f'budget.{section}["{name}"]', listed[name]) if name and kind != "owner" else None
