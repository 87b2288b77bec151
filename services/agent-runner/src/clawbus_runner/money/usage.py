"""What a call used, and the interface of what puts a price on it."""

from dataclasses import dataclass
from typing import Protocol

from clawbus_common.events.base import Usage


@dataclass(frozen=True)
class ReportedUsage:
    """What a provider says that a call used. A count of zero means that it gave none."""

    usage: Usage
    thinking_tokens: int = 0
    """Part of the output."""
    uncounted_tokens: int = 0
    """The part of that which the provider left out of its count of the output."""
    total_tokens: int = 0
    cost: float | None = None
    """The provider's own figure, in a unit of its own."""
    is_openrouters: bool = False
    """It has OpenRouter's fields, as a relay passes them on. Then `cost` is in dollars."""
    is_estimated: bool = False


class Price(Protocol):
    """What one model costs, in dollars."""

    def highest_rates(self, input_tokens: int) -> tuple[float, float]:
        """Returns the most that an input token and an output token can cost in a request of up to this size."""

    def of(self, usage: Usage, *, thought: bool = False) -> tuple[float, float]:
        """Returns the cost of the input, and of the output. Some models charge more for an answer that took thought."""
