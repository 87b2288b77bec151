"""Handles OpenRouter's names for models, which users' guides often give as if they were the makers' own."""

from collections.abc import Mapping

from clawbus_common.config.sections.models import Models
from clawbus_common.text.i18n import tr

OWN_PROVIDER = {
    "google": "gemini",
    "qwen": "dashscope",
    "moonshotai": "moonshot",
    "x-ai": "xai",
    "mistralai": "mistral",
}
MAKERS = {"openai", "anthropic", "deepseek", "meta-llama", "z-ai", "minimax", *OWN_PROVIDER}


def makers_spelling(ref: str) -> str:
    """Returns the name that a model has at its own maker, given OpenRouter's."""
    maker, _, model_id = ref.partition("/")
    return (
        f"{OWN_PROVIDER.get(maker, maker)}/{model_id.replace('.', '-') if maker == 'anthropic' else model_id}"
    )


def catalogue_names(ref: str) -> list[str]:
    """Returns the names under which litellm may list a model, best first. OpenRouter passes the maker's price on."""
    own = makers_spelling(ref.removeprefix("openrouter/"))
    return [ref, own, own.partition("/")[2]]


def through_openrouter(ref: str, models: Models, environment: Mapping[str, str]) -> str:
    """Returns `ref` by way of OpenRouter, if that is set up and the model's maker cannot serve it as written."""
    maker = ref.partition("/")[0]
    has_openrouter = "openrouter" in models.providers or "OPENROUTER_API_KEY" in environment
    if not has_openrouter or maker not in MAKERS or maker in models.providers:
        return ref
    has_own_key = f"{OWN_PROVIDER.get(maker, maker).upper()}_API_KEY" in environment
    return ref if has_own_key and not misspelling(ref, models) else f"openrouter/{ref}"


def misspelling(ref: str, models: Models) -> str | None:
    """Returns a message for the user if `ref` is OpenRouter's spelling of a model, and else `None`."""
    maker, right = ref.partition("/")[0], makers_spelling(ref)
    provider = models.providers.get(maker)
    if right == ref or maker == "google" or (provider and provider.base_url):
        return None
    return tr(
        "{ref} is OpenRouter's spelling. Write {right}, or set OPENROUTER_API_KEY to use it as it is.",
        ref=ref,
        right=right,
    )
