"""Translates a thinking level into each provider's parameters, as nearly as the model and the history allow."""

import itertools
import re

from clawbus_common.events.session import Json, Thinking
from clawbus_runner.models.catalogue import quirks
from clawbus_runner.models.catalogue.routes import Target

BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576}
SMALLEST_BUDGET = BUDGETS["minimal"]
THREE_LEVELS = {
    "off": "low",
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
}
KIMI_LEVELS = {"medium": "high", "high": "high", "xhigh": "max"}
OWN_SWITCHES = ("openai", "deepseek", "moonshot", "zai", "dashscope", "hosted_vllm", "lm_studio", "llamafile")
"""The routes on which a model gets its family's field. Other hosts have one field for all models."""
GEMINI_WITH_BUDGET = re.compile(r"gemini-2")


def thinking_parameters(
    level: Thinking | None, target: Target, messages: list[Json], max_tokens: int, *, may_unbind: bool = True
) -> Json:
    """Returns the request's arguments for a thinking level. `may_unbind` lets Claude drop stale blocks itself."""
    if target.reasons is False:
        return {}
    if target.route == "anthropic" or (target.is_claude and target.route in ("bedrock", "vertex_ai")):
        if target.known.get("supports_adaptive_thinking"):
            return _adaptive(level, target, may_unbind)
        return _with_budget(level, target, messages, max_tokens) if target.reasons else {}
    if level is None:
        return {}
    if (switch := _switch(level, target)) is not None:
        return switch
    if not target.reasons:
        return {}
    if target.route in ("gemini", "vertex_ai"):
        return _for_gemini(level, target, max_tokens)
    if target.route == "openrouter":
        if target.is_claude and (level == "off" or _loop_began_thinking(messages) is False):
            return {}
        effort = _effort(level, target)
        return {"extra_body": {"reasoning": {"effort": effort}}} if effort else {}
    effort = _effort(level, target)
    if target.route.startswith("openai"):
        return _forced("reasoning_effort", effort) if effort else {}
    return {"reasoning_effort": effort}


def _switch(level: Thinking, target: Target) -> Json | None:
    """Returns the parameters for a host or a family with a field of its own, listed in the catalogue or not."""
    on, switch = level != "off", quirks.family_of(target.model_id).switch
    if target.route == "ollama_chat":
        # gpt-oss ignores true and false.
        return {"think": THREE_LEVELS[level] if "gpt-oss" in target.model_id else on}
    if target.route not in OWN_SWITCHES:
        return None
    if target.is_at(quirks.OLLAMA):
        return {"extra_body": {"reasoning_effort": THREE_LEVELS[level] if on else "none"}}
    if switch in ("thinking", "enable_thinking") and target.is_at(quirks.ALIBABA):
        return {"extra_body": {"enable_thinking": on}}
    match switch:
        case "enable_thinking":
            # Resellers read the first. vLLM, SGLang and llama.cpp pass only the second to the template.
            return {"extra_body": {"enable_thinking": on, "chat_template_kwargs": {"enable_thinking": on}}}
        case "thinking":
            thinking = {"type": "enabled" if on else "disabled"}
            is_own = target.route == "deepseek"
            return _forced("thinking", thinking) if is_own else {"extra_body": {"thinking": thinking}}
        case "reasoning_effort":
            return {"extra_body": {"reasoning_effort": KIMI_LEVELS.get(level, "low")}}
        case "none":
            return {}
    return None


def _adaptive(level: Thinking | None, target: Target, may_unbind: bool) -> Json:
    """Returns the parameters for a Claude that takes an effort."""
    if level == "off":
        return {"reasoning_effort": "none"}
    effort = level and _effort(level, target)
    if not (may_unbind and target.known.get("thinking_always_on")):
        return {"reasoning_effort": effort} if effort else {}
    # These bind a block to all that came before it, which a change of MEMORY.md or a compaction alters.
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    return {"thinking": thinking} | ({"output_config": {"effort": effort}} if effort else {})


def _with_budget(level: Thinking | None, target: Target, messages: list[Json], max_tokens: int) -> Json:
    """Returns the parameters for a model in Anthropic's format that takes a budget of tokens."""
    # With a budget, one tool loop is in one mode from its first step to its last.
    began_thinking = _loop_began_thinking(messages)
    if began_thinking is False:
        level = "off"
    elif began_thinking and level == "off":
        level = "minimal"
    if level is None:
        return {}
    if level != "off" and (budget := _budget(level, max_tokens)):
        return _forced("thinking", {"type": "enabled", "budget_tokens": budget})
    # Others who speak this format think unless they are told not to.
    return {} if target.is_claude else _forced("thinking", {"type": "disabled"})


def _for_gemini(level: Thinking, target: Target, max_tokens: int) -> Json:
    if level == "off":
        can_stop = target.known.get("supports_none_reasoning_effort", True)
        return _forced("reasoning_effort", "none" if can_stop else "minimal")
    if not GEMINI_WITH_BUDGET.search(target.model_id):
        return _forced("reasoning_effort", "high" if level == "xhigh" else level)
    if budget := _budget(level, max_tokens):
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    return {"reasoning_effort": "minimal"}


def _budget(level: Thinking, max_tokens: int) -> int | None:
    """Returns a level's tokens. Thinking counts against `max_tokens`, so a quarter of that is kept for the answer."""
    budget = min(BUDGETS[level], max_tokens * 3 // 4)
    return budget if budget >= SMALLEST_BUDGET else None


def _effort(level: Thinking, target: Target) -> str | None:
    """Returns the nearest `reasoning_effort` that the model supports."""

    def has(effort: str) -> bool:
        return bool(target.known.get(f"supports_{effort}_reasoning_effort"))

    match level:
        case "off" if has("none"):
            return "none"
        case "off" if not target.known:
            return None
        case "off" | "minimal":
            return "minimal" if has("minimal") else "low"
        case "xhigh":
            return "xhigh" if has("xhigh") else "high"
    return level


def _loop_began_thinking(messages: list[Json]) -> bool | None:
    """Says whether the open tool loop began with thinking, or returns `None` if no loop is open."""
    answers = (message for message in reversed(messages) if message["role"] == "assistant")
    loop = list(itertools.takewhile(lambda message: message.get("tool_calls"), answers))
    return bool(loop[-1].get("thinking_blocks") or loop[-1].get("reasoning_details")) if loop else None


def _forced(name: str, value: object) -> Json:
    """Returns a parameter that litellm will send even for a model that its catalogue lacks."""
    return {name: value, "allowed_openai_params": [name]}
