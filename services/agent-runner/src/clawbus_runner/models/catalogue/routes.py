"""Resolves a model's name to its provider's address, API format and key."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from clawbus_common.config.sections.models import Api, Models, Provider
from clawbus_common.errors import ClawbusError
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr
from clawbus_runner.models.catalogue.openrouter_names import catalogue_names, misspelling

ROUTES: dict[Api, str] = {
    "openai-completions": "openai",
    "openai-responses": "openai/responses",
    "anthropic-messages": "anthropic",
    "google-generative-ai": "gemini",
    "ollama": "ollama_chat",
}
LITELLM_NAMES = {"google": "gemini", "ollama": "ollama_chat"}
"""OpenClaw's name for Gemini, and the one of litellm's two Ollama routes that has tools."""
OWN_ROUTES = {"openrouter.ai": "openrouter", "generativelanguage.googleapis.com": "gemini"}
"""These speak OpenAI's format too, but that route would drop cache marks and thought signatures."""
NO_KEY = "none"


class MissingKey(ClawbusError):
    """A provider needs an API key, and none is set."""


@dataclass(frozen=True)
class Target:
    """Where and how to call one model."""

    route: str
    """litellm's name for the format."""
    model_id: str
    timeout_seconds: float
    base_url: str | None = None
    api_key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    known: Json = field(default_factory=dict)
    """What litellm's catalogue says of the model."""
    reasons: bool | None = None
    """Whether the model can think. `None` where neither the config nor the catalogue says."""
    provider: str = ""

    @property
    def is_claude(self) -> bool:
        return "claude" in self.model_id.lower()

    def is_at(self, host: re.Pattern[str]) -> bool:
        """Says whether the provider's name or address matches a pattern."""
        return bool(host.search(f"{self.provider} {self.base_url or ''}"))


class Routes:
    """Resolves names by the config and litellm's catalogue. A route is litellm's name for an API format."""

    def __init__(self, litellm: Any) -> None:
        self._litellm = litellm

    def catalogue_entry(self, ref: str) -> Json:
        """Returns what litellm's catalogue says of a model, which may be nothing."""
        table = self._litellm.model_cost
        return next((table[name] for name in catalogue_names(ref) if name in table), {})

    def route(self, ref: str, models: Models) -> str:
        """Returns the route for a model. Raises `ClawbusError` unless `ref` names a provider that we can call."""
        name, _, model_id = ref.partition("/")
        if not (name and model_id):
            raise ClawbusError(
                tr("{ref} is not a model. Write provider/id, or an alias.", ref=repr(ref[:80]))
            )
        if wrong := misspelling(ref, models):
            raise ClawbusError(wrong)
        provider, model = models.lookup(ref)
        own = LITELLM_NAMES.get(name, name)
        # People call a server of their own `custom`, and litellm has a format of that name.
        built_in, api = own in self._litellm.provider_list and own != "custom", model.api or provider.api
        if not provider.base_url:
            if not built_in:
                raise ClawbusError(
                    tr(
                        "There is no provider {name}. Add it, with a baseUrl, under models.providers.",
                        name=repr(name[:80]),
                    )
                )
            # With no address of its own, another's route would take this provider's key to that other.
            return ROUTES[api] if api and own == "openai" and api.startswith("openai") else own
        route = ROUTES[api] if api else own if built_in else "openai"
        if route != "openai":
            return route
        return own if own == "openrouter" else OWN_ROUTES.get(urlsplit(provider.base_url).netloc, route)

    def target(self, ref: str, models: Models, environment: Mapping[str, str]) -> Target:
        """Returns where and how to call a model. Raises `ClawbusError` for an unknown provider or a missing key."""
        route, (provider, model) = self.route(ref, models), models.lookup(ref)
        key = provider.api_key or self._key(ref, route, provider, environment)
        base = provider.base_url
        if base and route in ("anthropic", "ollama_chat"):
            base = base.removesuffix("/v1")
        elif base and route == "gemini":
            base = base.removesuffix("/openai") if urlsplit(base).path else f"{base}/v1beta"
        known = self.catalogue_entry(ref)
        # What a name means in Ollama depends on who pulled it, and when.
        listed = bool(known.get("supports_reasoning")) if known and route != "ollama_chat" else None
        return Target(
            route,
            model.id,
            provider.timeout_seconds,
            base,
            key,
            provider.headers | ({"Authorization": f"Bearer {key}"} if provider.auth_header else {}),
            known,
            listed if model.reasoning is None else model.reasoning,
            ref.partition("/")[0],
        )

    def _key(self, ref: str, route: str, provider: Provider, environment: Mapping[str, str]) -> str | None:
        """Finds a key in the environment, taking care that no provider is sent another's."""
        name, _, model_id = ref.partition("/")
        if key := environment.get(key_variable(name)):
            return key
        own = LITELLM_NAMES.get(name, name)
        if route.partition("/")[0] != own:
            return NO_KEY
        if own in self._litellm.openai_compatible_providers:
            # Given no key at all, litellm would send OPENAI_API_KEY to these.
            key = NO_KEY
            with suppress(self._litellm.BadRequestError):
                if found := self._litellm.get_llm_provider(f"{own}/{model_id}")[2]:
                    return str(found)
        missing = self._litellm.validate_environment(f"{own}/{model_id}")["missing_keys"]
        if not provider.base_url and any(variable.endswith("_API_KEY") for variable in missing):
            raise MissingKey(
                tr("It has no API key. Add {variable}=... to the home's .env.", variable=key_variable(name))
            )
        # litellm finds the rest itself: a cloud's credentials, or a key under a second name.
        return key


def key_variable(provider: str) -> str:
    """Returns the name of the environment variable that holds a provider's key."""
    name = "gemini" if provider == "google" else provider
    return f"{name.upper().replace('-', '_')}_API_KEY"
