"""Asking the memory service what was spent."""

from datetime import date

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Frozen


class CostRequest(Frozen):
    since: date | None = None
    until: date | None = None
    agent_id: str | None = None
    audience: str | None = None
    cause: str | None = None


class Spent(Frozen):
    name: str
    usd: float | None
    """Unset where no call had a known price."""
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    output_usd: float
    saved_usd: float
    unpriced_calls: int
    unpriced_tokens: int
    unknown_calls: int
    """Those whose outcome is unknown. The most that they can have cost is part of `usd`."""
    unknown_usd: float

    def __add__(self, other: "Spent") -> "Spent":
        sums = {key: mine + getattr(other, key) for key, mine in self if key not in ("name", "usd")}
        known = [usd for usd in (self.usd, other.usd) if usd is not None]
        return Spent(name=self.name, usd=sum(known) if known else None, **sums)

    @property
    def saved_share(self) -> float:
        """Of what it would have cost with no cache."""
        without_cache = (self.usd or 0) + self.saved_usd
        return self.saved_usd / without_cache if without_cache > 0 else 0

    def in_words(self) -> str:
        text = "unknown" if self.usd is None else dollars(self.usd)
        if self.unpriced_calls:
            text += f" ({'' if self.usd is None else 'and '}{self.unpriced_tokens:,} tokens of unknown price)"
        if self.unknown_calls:
            text += f", with {self.unknown_calls} of unknown outcome"
        if self.saved_usd > 0:
            text += f"; caches saved {self.saved_share:.0%}"
        return text


class CostReport(Frozen):
    total: Spent
    by: dict[str, tuple[Spent, ...]]
    """By `day`, `agent`, `model`, `person`, `task` and `session`. The last two hold only the dearest."""


class DailySpend(Spent):
    """By one agent on one model. `name` is the day."""

    agent_id: str
    model: str


class DailyCosts(Frozen):
    rows: tuple[DailySpend, ...]


def dollars(usd: float) -> str:
    """Never rounds a real cost to nothing."""
    if usd == 0 or abs(usd) >= 0.1:
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if abs(usd) >= 0.0001 else "under $0.0001"


COSTS = Method("memory", "costs", CostRequest, CostReport)
DAILY_COSTS = Method("memory", "daily_costs", CostRequest, DailyCosts)
