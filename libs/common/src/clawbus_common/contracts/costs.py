"""Asking the memory service what was spent."""

from datetime import date

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Frozen
from clawbus_common.text.i18n import tr


class CostRequest(Frozen):
    """Which calls to count. Each field that is set narrows them."""

    since: date | None = None
    until: date | None = None
    agent_id: str | None = None
    audience: str | None = None
    cause: str | None = None


class Spent(Frozen):
    """The sum of some model calls. `name` is what they have in common, such as a day or an agent."""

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
        """What caches saved, as a share of what it would have cost without them."""
        without_cache = (self.usd or 0) + self.saved_usd
        return self.saved_usd / without_cache if without_cache > 0 else 0

    def in_words(self) -> str:
        """Returns the cost, with what is unknown about it and what caches saved."""
        text = tr("unknown") if self.usd is None else dollars(self.usd)
        if self.unpriced_calls and self.usd is None:
            text = tr("{cost} ({tokens:,} tokens of unknown price)", cost=text, tokens=self.unpriced_tokens)
        elif self.unpriced_calls:
            text = tr(
                "{cost} (and {tokens:,} tokens of unknown price)", cost=text, tokens=self.unpriced_tokens
            )
        if self.unknown_calls:
            text = tr("{cost}, with {count} of unknown outcome", cost=text, count=self.unknown_calls)
        if self.saved_usd > 0:
            text = tr("{cost}; caches saved {share:.0%}", cost=text, share=self.saved_share)
        return text


class CostReport(Frozen):
    total: Spent
    by: dict[str, tuple[Spent, ...]]
    """By `day`, `agent`, `model`, `person`, `task` and `session`. The last two hold only the dearest."""


class DailySpend(Spent):
    """What one agent spent on one model in a day. `name` is the day."""

    agent_id: str
    model: str


class DailyCosts(Frozen):
    rows: tuple[DailySpend, ...]


def dollars(usd: float) -> str:
    """Formats an amount, and never rounds a real cost to nothing."""
    if usd == 0 or abs(usd) >= 0.1:
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if abs(usd) >= 0.0001 else tr("under $0.0001")


COSTS = Method("memory", "costs", CostRequest, CostReport)
DAILY_COSTS = Method("memory", "daily_costs", CostRequest, DailyCosts)
