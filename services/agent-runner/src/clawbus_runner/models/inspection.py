"""Says what litellm knows of a model, without calling it. The first question imports litellm, which takes seconds."""

from typing import Any, NamedTuple

from clawbus_common.config.sections.models import Models
from clawbus_common.errors import ClawbusError
from clawbus_runner.models.catalogue.routes import Routes


class ModelFacts(NamedTuple):
    has_price: bool
    retirement_date: str | None
    """An ISO date, if the model's maker has announced one."""


def why_no_route(ref: str, models: Models) -> str | None:
    """Says why no request could be sent to `provider/id`, or returns None if one could."""
    try:
        Routes(_litellm()).route(ref, models)
    except ClawbusError as error:
        return str(error)
    return None


def known_providers() -> list[str]:
    """The names of the providers that need no address."""
    return [getattr(each, "value", each) for each in _litellm().provider_list]


def describe_model(ref: str, models: Models) -> ModelFacts:
    """Looks up whether a model has a price, and when it is retired."""
    from clawbus_runner.models.catalogue.prices import price_of

    provider, known = ref.partition("/")[0], Routes(_litellm()).catalogue_entry(ref)
    listed = models.providers.get(provider)
    # The catalogue's date is the maker's own, and says nothing of another host.
    is_the_maker = provider == known.get("litellm_provider") or not (listed and listed.base_url)
    return ModelFacts(
        bool(price_of(_litellm(), models, ref)), known.get("deprecation_date") if is_the_maker else None
    )


def _litellm() -> Any:
    from clawbus_runner.models.adapter.setup import import_litellm

    return import_litellm()
