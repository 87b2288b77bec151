"""`memorySearch`, in `agents.defaults` and on an agent."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from clawbus_common.config.sections.base import HttpUrl, Section, Trimmed
from clawbus_common.text.i18n import tr

MOST_RESULTS = 200
USUAL_RESULTS = 20
USUAL_MODELS = {
    "local": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "openai": "text-embedding-3-small",
    "gemini": "gemini-embedding-001",
    "google": "gemini-embedding-001",
    "mistral": "mistral-embed",
    "ollama": "nomic-embed-text",
}


class Hybrid(Section):
    enabled: bool = True
    """Combine keyword and vector search. With `false`, only vectors are used, whenever there are any."""
    vector_weight: NonNegativeFloat = 0.7
    """The weight of similarity in meaning."""
    text_weight: NonNegativeFloat = 0.3
    """The weight of keywords. The two are scaled to sum to 1."""
    candidate_multiplier: int = Field(default=4, ge=1, le=20)
    """Keyword and vector search each offer 60 times this many lines for ranking."""

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if not self.vector_weight + self.text_weight:
            raise ValueError(tr("vectorWeight and textWeight cannot both be 0"))
        return self

    @property
    def vector_share(self) -> float:
        total = self.vector_weight + self.text_weight
        return self.vector_weight / total if self.enabled and total else 1


class Query(Section):
    max_results: int = Field(default=USUAL_RESULTS, ge=1, le=MOST_RESULTS)
    """The most results of one search."""
    min_score: float = Field(default=0.2, ge=0, le=1)
    """Results with a lower score are left out."""
    hybrid: Hybrid = Hybrid()
    """How keywords and vectors are combined."""


class Remote(Section):
    base_url: HttpUrl | None = None
    """Overrides the provider's address."""
    api_key: Trimmed | None = None
    """Overrides the provider's key."""
    headers: dict[str, str] = Field(default_factory=dict)
    """HTTP headers to send with each request."""


class Local(Section):
    model_path: Trimmed | None = None
    """A folder with `config.json`, `tokenizer.json` and `model.safetensors`."""


class MemorySearch(Section):
    enabled: bool = True
    """`false` turns off search and recall."""
    recall: bool = True
    """Add the notes that match a message to its turn automatically."""
    provider: Trimmed | None = None
    """Who makes the embeddings: `local` (the default), a provider's name, or `none` for keyword search only."""
    model: Trimmed | None = None
    """The embedding model. Needed except for `local`, `openai`, `gemini`, `mistral` and `ollama`."""
    remote: Remote = Remote()
    """Settings for embeddings that a provider makes."""
    local: Local = Local()
    """Settings for embeddings that are made on this machine."""
    sources: tuple[Literal["memory", "sessions"], ...] = ("memory", "sessions")
    """What is searched: `memory` is notes, and `sessions` conversations."""
    query: Query = Query()
    """How results are ranked, and how many are returned."""

    @property
    def model_ref(self) -> str | None:
        """`provider/id` of the embedding model. The id is empty where it must be given and is not."""
        provider, model = self.provider or "auto", self.model or ""
        if provider == "none" or not self.enabled:
            return None
        if provider == "auto":
            return model if "/" in model else f"local/{model or USUAL_MODELS['local']}"
        return f"{provider}/{model.removeprefix(f'{provider}/') or USUAL_MODELS.get(provider, '')}"
