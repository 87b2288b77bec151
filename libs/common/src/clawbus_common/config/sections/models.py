"""`models`, and how a model is named."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from clawbus_common.config.sections.base import HttpUrl, Section, Trimmed

Api = Literal[
    "openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai", "ollama"
]


class Cost(Section):
    """Dollars per million tokens."""

    input: NonNegativeFloat = 0
    """Dollars per million input tokens."""
    output: NonNegativeFloat = 0
    """Dollars per million output tokens."""
    cache_read: NonNegativeFloat | None = None
    """Dollars per million tokens that are read from the cache. If it is 0 or not set, the price of `input`."""
    cache_write: NonNegativeFloat | None = None
    """Dollars per million tokens that are written to the cache. If it is 0 or not set, the price of `input`."""


class Model(Section):
    id: Trimmed
    """The provider's name for the model."""
    name: str | None = None
    """A name to show."""
    api: Api | None = None
    """The model's API format. The default is the provider's."""
    reasoning: bool | None = None
    """Whether it is a reasoning model. By default, litellm's catalogue says."""
    input: list[Literal["text", "image"]] | None = None
    """What the model accepts: `text`, and perhaps `image`."""
    context_window: PositiveInt | None = None
    """The model's context window in tokens. The default is litellm's figure, or else 128,000."""
    context_tokens: PositiveInt | None = None
    """Keeps the context below this many tokens, even if the window is larger."""
    max_tokens: PositiveInt | None = None
    """The most tokens in one answer. It is never more than a quarter of the window."""
    cost: Cost | None = None
    """The model's price; zeros mean that it is free. The default is the price in litellm's catalogue."""


class Provider(Section):
    base_url: HttpUrl | None = None
    """The provider's address. One that litellm knows needs none."""
    api_key: Trimmed | None = None
    """The API key. The default is `<NAME>_API_KEY` from the environment or `.env`."""
    api: Api | None = None
    """The API format. The default is the provider's own if litellm knows it, or else `openai-completions`."""
    headers: dict[str, str] = Field(default_factory=dict)
    """HTTP headers to send with each request."""
    auth_header: bool = False
    """Send the key as a bearer token."""
    timeout_seconds: PositiveFloat = 300
    """The seconds to wait for a whole answer, or between two chunks of a streamed one."""
    models: list[Model] = Field(default_factory=list)
    """Details of the provider's models, such as their windows and prices."""


class ModelChoice(Section):
    primary: Trimmed | None = None
    """The model that is tried first."""
    fallbacks: list[Trimmed] | None = None
    """The models that are tried in order when it fails."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"primary": value} if isinstance(value, str) else value


class Models(Section):
    tiers: dict[Literal["low", "mid", "high"], ModelChoice] = Field(default_factory=dict)
    """The models that `tier/low`, `tier/mid` and `tier/high` mean, under `low`, `mid` and `high`."""
    providers: dict[str, Provider] = Field(default_factory=dict)
    """Providers, by the name that goes before the `/` of a model."""
    connect_timeout_seconds: PositiveFloat = 4
    """The seconds that connecting to a provider may take."""

    def is_local(self, ref: str) -> bool:
        # People also give the name `local` to a server of their own.
        return ref.startswith("local/") and "local" not in self.providers

    def lookup(self, ref: str) -> tuple[Provider, Model]:
        """Returns what the config says about `provider/id`, which may be nothing."""
        name, _, model_id = ref.partition("/")
        provider = self.providers.get(name) or Provider()
        listed = (model for model in provider.models if model.id == model_id)
        return provider, next(listed, None) or Model(id=model_id)


Params = Annotated[dict[str, Any], Field(default_factory=dict)]


class ModelExtras(Section):
    alias: Trimmed | None = None
    """A short name for the model."""
    params: Params
    """The model's settings, such as `temperature` and `topP`."""
