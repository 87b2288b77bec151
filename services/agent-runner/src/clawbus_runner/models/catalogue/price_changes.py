"""How old litellm's catalogue is, and the prices that have changed since."""

from dataclasses import dataclass
from datetime import date

from clawbus_common.config.sections.models import Cost

CATALOGUE_DATES = {"1.108.35": date(2026, 12, 23), "1.115.1": date(2026, 12, 25)}
"""When each locked release of litellm was published. Its catalogue carries no date."""
CHECKED = date(2027, 1, 2)
"""When `CHANGES` was last brought up to date."""


@dataclass(frozen=True)
class PriceChange:
    """A new price that litellm's catalogue does not have yet."""

    since: date
    names: tuple[str, ...]
    """The model's names in litellm's catalogue."""
    cost: Cost
    source: str


CHANGES = (
    PriceChange(
        date(2027, 1, 1),
        (
            *(f"{route}gemini-3.{n}-flash" for route in ("", "gemini/", "vertex_ai/") for n in (6, 7, 8)),
            "gemini-flash-latest",
            "gemini/gemini-flash-latest",
        ),
        Cost.model_validate({"input": 1.5, "output": 7.5, "cacheRead": 0.15}),
        "ai.google.dev/gemini-api/docs/pricing, as quoted in github.com/pydantic/genai-prices/pull/564 and 678",
    ),
)
"""Oldest first."""


def changed_cost(name: str, day: date) -> Cost | None:
    """Returns a model's price on a day, if the catalogue's no longer holds."""
    return next((each.cost for each in reversed(CHANGES) if name in each.names and each.since <= day), None)
