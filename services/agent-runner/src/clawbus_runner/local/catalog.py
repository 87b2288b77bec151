"""The local models that Clawbus picks by itself, and the limits that each is run with."""

from dataclasses import dataclass

DEFAULT_MODEL = "Qwen/Qwen3-1.7B"
FALLBACK_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


@dataclass(frozen=True)
class Profile:
    """The limits and defaults that a local model is run with."""

    context_window: int
    """Tokens of prompt and answer together. Set by what a CPU reads in time, not by the model's limit."""
    max_tokens: int
    """The longest answer worth waiting for."""
    tools: bool
    """Whether offering tools helps rather than harms."""
    temperature: float = 0.6
    """Used when a request names none."""


# SmolLM2 gets plain questions wrong when it samples, or when tools fill its prompt.
_TINY = Profile(context_window=2048, max_tokens=256, tools=False, temperature=0)
_ORDINARY = Profile(context_window=8192, max_tokens=1024, tools=True)


def profile(model_id: str) -> Profile:
    return _TINY if model_id.lower().startswith("huggingfacetb/smollm2-") else _ORDINARY
