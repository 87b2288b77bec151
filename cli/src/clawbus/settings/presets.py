"""The providers that set-up offers. Each hosted model here has a price in litellm's catalogue."""

from collections.abc import Container
from dataclasses import dataclass, field

from clawbus_common.text.i18n import translatable

OLLAMA_URL = "http://127.0.0.1:11434"
OLLAMA_WINDOW = 32_768
"""Ollama sets memory aside for the whole window, and the usual guess of 128,000 is too much at home."""


@dataclass(frozen=True)
class Preset:
    """A provider that `init` offers, with its usual model."""

    label: str

    provider: str
    model: str | None = None
    """`None` where only the user can know it."""
    keys_at: str | None = None
    """Where to get a key, for a provider that needs one."""
    regions: dict[str, str | None] = field(default_factory=dict)
    """A key works only in the region that issued it. `None` is litellm's own address."""


PRESETS = {
    "anthropic": Preset("Anthropic", "anthropic", "claude-sonnet-5-5", "console.anthropic.com"),
    "openai": Preset("OpenAI", "openai", "gpt-5.4-mini", "platform.openai.com"),
    "gemini": Preset("Gemini", "gemini", "gemini-3.8-flash", "aistudio.google.com"),
    "deepseek": Preset(translatable("DeepSeek"), "deepseek", "deepseek-flash", "platform.deepseek.com"),
    "qwen": Preset(
        translatable("Qwen"),
        "dashscope",
        "qwen3.7-plus",
        "Alibaba Cloud Model Studio",
        {"china": None, "international": "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"},
    ),
    "kimi": Preset(
        translatable("Kimi"),
        "moonshot",
        "kimi-k3",
        "platform.moonshot.cn, platform.moonshot.ai",
        {"china": "https://api.moonshot.cn/v1", "international": None},
    ),
    "openrouter": Preset("OpenRouter", "openrouter", "openai/gpt-5.4-mini", "openrouter.ai"),
    "ollama": Preset("Ollama", "ollama"),
    "custom": Preset(translatable("Another OpenAI-compatible address"), "custom"),
    "local": Preset(translatable("A small model on this machine (no key, 4 GB)"), "local"),
}

BY_SUBSCRIPTION = {
    "openai-codex": "openai",
    "codex": "openai",
    "codex-cli": "openai",
    "github-copilot": "openai",
    "claude-cli": "anthropic",
    "google-gemini-cli": "gemini",
    "google-antigravity": "gemini",
    "qwen-portal": "dashscope",
    "minimax-portal": "minimax",
}
"""Providers that only take a login, each with the one that sells the like for a key."""
MODEL_FOR_KEY = {
    f"{preset.provider.upper()}_API_KEY": f"{preset.provider}/{preset.model}"
    for preset in PRESETS.values()
    if preset.keys_at
}


def models_with_keys(environment: Container[str]) -> list[str]:
    """Returns the usual model of each provider whose key is among these variables."""
    return [ref for variable, ref in MODEL_FOR_KEY.items() if variable in environment]
