"""Finds what a model costs: by the config, or else by litellm's catalogue, where a zero means unknown."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

from clawbus_common.config.sections.models import Cost, Models
from clawbus_common.events.base import Usage
from clawbus_runner.models.catalogue.openrouter_names import catalogue_names
from clawbus_runner.models.catalogue.price_changes import changed_cost
from clawbus_runner.money.usage import Price

MILLION = 1_000_000
# Tiers begin at round sizes, and a size rounded up never falls into a cheaper one.
SIZE_STEP = 4000
FREE_PROVIDERS = ("local", "ollama", "ollama_chat", "lm_studio", "llamafile")


@dataclass(frozen=True)
class ConfiguredPrice:
    """A price given as fixed rates for a million tokens."""

    cost: Cost

    @property
    def _cache_rates(self) -> tuple[float, float]:
        # OpenClaw's configs write 0 for a rate that nobody looked up.
        return self.cost.cache_read or self.cost.input, self.cost.cache_write or self.cost.input

    def highest_rates(self, input_tokens: int) -> tuple[float, float]:
        return max(self.cost.input, *self._cache_rates) / MILLION, self.cost.output / MILLION

    def of(self, usage: Usage, *, thought: bool = False) -> tuple[float, float]:
        read_rate, write_rate = self._cache_rates
        fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        cached = usage.cache_read_tokens * read_rate + usage.cache_write_tokens * write_rate
        return (fresh * self.cost.input + cached) / MILLION, usage.output_tokens * self.cost.output / MILLION


FREE = ConfiguredPrice(Cost())


@dataclass(frozen=True)
class CataloguePrice:
    """A price that litellm works out, with its tiers and discounts."""

    litellm: Any
    name: str

    def highest_rates(self, input_tokens: int) -> tuple[float, float]:
        return _highest_rates(self, (input_tokens // SIZE_STEP + 1) * SIZE_STEP)

    def of(self, usage: Usage, *, thought: bool = False) -> tuple[float, float]:
        plain = self._cost(usage, 0)
        # Where thinking has a higher rate, as Qwen's has, that is the rate of the whole answer.
        return max(plain, self._cost(usage, usage.output_tokens)) if thought else plain

    def _cost(self, usage: Usage, reasoning_tokens: int) -> tuple[float, float]:
        input_usd, output_usd = self.litellm.cost_per_token(
            model=self.name,
            custom_llm_provider=self.litellm.model_cost[self.name]["litellm_provider"],
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cache_read_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
            usage_object=self.litellm.Usage(
                prompt_tokens=usage.input_tokens,
                completion_tokens=usage.output_tokens,
                total_tokens=usage.input_tokens + usage.output_tokens,
                cache_read_input_tokens=usage.cache_read_tokens,
                cache_creation_input_tokens=usage.cache_write_tokens,
                reasoning_tokens=reasoning_tokens,
            ),
        )
        return float(input_usd), float(output_usd)


@lru_cache(maxsize=512)
def _highest_rates(price: CataloguePrice, size: int) -> tuple[float, float]:
    plain, output = price.of(Usage(input_tokens=size, output_tokens=1))
    _, thinking = price.of(Usage(input_tokens=size, output_tokens=1), thought=True)
    written, _ = price.of(Usage(input_tokens=size, cache_write_tokens=size))
    # The listed rates count too, since a discount for this hour may end while the call runs.
    listed = price.litellm.model_cost[price.name]
    return (
        max(plain / size, written / size, listed.get("input_cost_per_token") or 0),
        max(output, thinking, listed.get("output_cost_per_token") or 0),
    )


def price_of(litellm: Any, models: Models, ref: str, day: date | None = None) -> Price | None:
    """Returns a model's price on a day, by default today, or `None` if it is unknown."""
    _, model = models.lookup(ref)
    if model.cost and {"input", "output"} & model.cost.model_fields_set:
        return ConfiguredPrice(model.cost)
    name = ref.partition("/")[0]
    if (
        name in FREE_PROVIDERS
        and not model.id.endswith("cloud")
        and (name != "local" or name not in models.providers)
    ):
        return FREE
    return _catalogue_price(litellm, ref, day or datetime.now(UTC).date())


@lru_cache(maxsize=512)
def _catalogue_price(litellm: Any, ref: str, day: date) -> Price | None:
    name = next((name for name in catalogue_names(ref) if name in litellm.model_cost), None)
    if name and (cost := changed_cost(name, day)):
        return ConfiguredPrice(cost)
    # litellm raises a bare Exception for an entry that it cannot price.
    with suppress(Exception):
        if name and any(CataloguePrice(litellm, name).highest_rates(1)):
            return CataloguePrice(litellm, name)
    return None
