"""Works out what a call used: from what the provider says and, where that cannot be true, from what it wrote."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from clawbus_common.events.base import Usage
from clawbus_common.events.session import Json
from clawbus_runner.core import tokens
from clawbus_runner.money.usage import ReportedUsage

# No model takes or writes this much in one call, so a higher figure is a provider's bug.
MOST_TOKENS = 10_000_000
FEWEST_INPUT_TOKENS = 2
MOST_USD = 1000
# Our estimate of a text can be several times a tokenizer's count, in Thai or Hindi above all.
OVERESTIMATE_FACTOR, OVERESTIMATE_TOKENS = 6, 100


def with_whole_counts(usage: Any) -> Json | None:
    """Returns an OpenAI-style `usage` whose counts are whole numbers."""
    if not isinstance(usage, dict):
        return None
    repaired = dict(usage)
    for key, value in usage.items():
        if key.endswith("tokens_details"):
            repaired[key] = with_whole_counts(value)
        elif key.endswith("_tokens") and value is not None:
            try:
                repaired[key] = math.ceil(float(value))
            except (TypeError, ValueError, OverflowError):
                repaired[key] = 0
    # On the Responses route litellm adds up a total of its own.
    if all(repaired.get(key) for key in ("input_tokens", "total_tokens")) and "output_tokens" in repaired:
        repaired["output_tokens"] = max(
            repaired["output_tokens"] or 0, repaired["total_tokens"] - repaired["input_tokens"]
        )
    return repaired


def read_usage(response: Any, chunks: Sequence[Any] = ()) -> ReportedUsage:
    """Reads litellm's response or, for a stream, the chunks that its wrapper has kept.

    Only those hold the provider's own fields: what litellm adds up has lost some, and has a cost of its own.
    """
    given = [each.usage for each in chunks or [response] if getattr(each, "usage", None)]
    reports = [usage if isinstance(usage, dict) else usage.model_dump(warnings=False) for usage in given]

    def count(*paths: str) -> int:
        return int(_highest(reports, paths, MOST_TOKENS) or 0)

    prompt, completion = count("prompt_tokens", "input_tokens"), count("completion_tokens", "output_tokens")
    total, thinking = count("total_tokens"), count("completion_tokens_details.reasoning_tokens")
    read = count("prompt_tokens_details.cached_tokens", "cached_tokens")
    written = count("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    # Relays of Claude leave the cached tokens out of the prompt, as Anthropic does.
    if prompt and (read + written > prompt or total == prompt + read + written + completion):
        prompt += read + written
    output = completion + thinking if thinking > completion else completion
    if prompt:
        output = max(output, total - prompt)
    elif output:
        prompt = max(total - output, 0)
    cost = _highest(reports, ["cost"], MOST_USD)
    # With the user's own key, OpenRouter's cost is only its fee.
    if cost is not None and any(usage.get("is_byok") for usage in reports):
        cost += _highest(reports, ["cost_details.upstream_inference_cost"], MOST_USD) or 0
    return ReportedUsage(
        Usage(input_tokens=prompt, output_tokens=output, cache_read_tokens=read, cache_write_tokens=written),
        thinking_tokens=max(thinking, output - completion),
        uncounted_tokens=output - completion,
        total_tokens=total,
        cost=cost,
        is_openrouters=any({"is_byok", "cost_details"} & usage.keys() for usage in reports),
    )


def _highest(reports: list[Json], paths: Iterable[str], most: float) -> float | None:
    """Returns the highest plausible figure at these paths. A stream may give its counts in parts, or as they grow."""
    found: list[Any] = []
    for path in paths:
        outer, _, name = path.rpartition(".")
        places = [usage.get(outer) for usage in reports] if outer else reports
        found += [place.get(name) for place in places if isinstance(place, dict)]
    return max((each for each in found if type(each) in (int, float) and 0 <= each <= most), default=None)


def corrected(reported: ReportedUsage, estimate: Usage, unseen_tokens: int = 0) -> ReportedUsage:
    """Puts our estimate in the place of each count that is missing or cannot be true.

    `unseen_tokens` is the most that the model may have written, shown or not. It counts only where nothing
    in the report tells.
    """
    usage, seen = reported.usage, estimate.output_tokens
    input_tokens, output_tokens = usage.input_tokens, usage.output_tokens
    # No prompt has so few, whatever its script.
    if not FEWEST_INPUT_TOKENS <= input_tokens <= MOST_TOKENS:
        input_tokens = estimate.input_tokens
    if not 0 < output_tokens <= MOST_TOKENS:
        # Of a bare total, all may be output that the input does not surely take.
        rest = 0 if usage.input_tokens else reported.total_tokens - input_tokens // 2
        output_tokens = max(seen, rest if rest > 0 else unseen_tokens)
    elif seen > output_tokens * OVERESTIMATE_FACTOR + OVERESTIMATE_TOKENS:
        output_tokens = seen
    repaired = usage.model_copy(update={"input_tokens": input_tokens, "output_tokens": output_tokens})
    return replace(reported, usage=repaired, is_estimated=repaired != usage)


def tokens_written(pieces: Sequence[Json]) -> int:
    """Estimates the text, reasoning and calls of one message, or of a stream's deltas."""
    texts = [piece.get(field) for field in ("reasoning_content", "content") for piece in pieces]
    calls = [call.get("function") or {} for piece in pieces for call in piece.get("tool_calls") or ()]
    texts += [call.get(field) for call in calls for field in ("name", "arguments")]
    return tokens.count("".join(str(text) for text in texts if text))


def tokens_streamed(chunks: Sequence[Any]) -> int:
    """Estimates what has arrived of a stream."""
    return tokens_written(
        [each.choices[0].delta.model_dump(warnings=False) for each in chunks if each.choices]
    )
