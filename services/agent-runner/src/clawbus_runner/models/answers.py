"""Turns whatever a model said into an event from which a valid request can be built."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from clawbus_common.events.session import Json, ModelRequested, ModelResponded, ToolCall
from clawbus_common.requests import Prompt, portable_id
from clawbus_runner.models.inline_reasoning import split
from clawbus_runner.models.usage import Reported

NATIVE_FIELDS = ("reasoning_content", "thinking_blocks", "reasoning_items", "reasoning_details")
NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
USABLE_ID = re.compile(r"[!-~]{1,128}?(?:__thought__[!-~]+)?")
UNUSABLE_ID = " "
DEEPEST_ARGUMENTS = 64


@dataclass(frozen=True)
class Answer:
    message: Json
    finish_reason: str
    reported: Reported


def as_event(request: ModelRequested, prompt: Prompt, answer: Answer) -> ModelResponded:
    message, cut_short = well_formed(answer.message), answer.finish_reason == "length"
    taken = {earlier["tool_call_id"] for earlier in prompt.messages if earlier["role"] == "tool"}
    calls = []
    for index, raw in enumerate(message.get("tool_calls") or []):
        position = f"{request.id}.c{index}"
        given = str(raw.get("id") or "")
        provider_id = given if USABLE_ID.fullmatch(given) and given not in taken else portable_id(position)
        taken.add(provider_id)
        function = raw.get("function") or {}
        name = NOT_IN_A_NAME.sub("_", str(function.get("name") or "unnamed")[:64])
        arguments, problem = _arguments(function.get("arguments") or "{}", cut_short)
        calls.append(
            ToolCall(id=position, provider_id=provider_id, name=name, arguments=arguments, problem=problem)
        )

    reasoning, text = split(message.get("content") or "", cut_short=cut_short)
    # OpenRouter wants its details back at the top level, and litellm would resend them where it put them.
    aside = message.get("provider_specific_fields") or {}
    found = {"reasoning_content": reasoning.strip(), "reasoning_details": aside.get("reasoning_details")}
    native = {field: value for field in NATIVE_FIELDS if (value := message.get(field) or found.get(field))}
    if signatures := aside.get("thought_signatures"):
        native["provider_specific_fields"] = {"thought_signatures": signatures}
    return ModelResponded(
        request=request.id,
        model=request.model,
        text=text,
        calls=tuple(calls),
        native=native,
        cut_short=cut_short,
        usage=answer.reported.usage,
    )


def joined_details(pieces: list[Json]) -> list[Json]:
    """OpenRouter streams a block of reasoning in pieces, the last of which holds its signature."""
    blocks: list[Json] = []
    for piece in pieces:
        last = blocks[-1] if blocks else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        if (
            field
            and not last.get("signature")
            and all(last.get(k) == piece.get(k) for k in ("type", "index"))
        ):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {key: value for key, value in piece.items() if value} | {field: text}
        else:
            blocks.append(dict(piece))
    return blocks


def well_formed(value: Any) -> Any:
    """Half an emoji cannot be stored or sent. Two halves that came in separate chunks are joined."""
    match value:
        case str():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case list():
            return [well_formed(item) for item in value]
        case dict():
            return {well_formed(key): well_formed(item) for key, item in value.items()}
    return value


def _arguments(text: str, cut_short: bool) -> tuple[str, str | None]:
    # Python reads NaN and 1e999, which no provider would take back.
    with suppress(TypeError, ValueError, RecursionError):
        given = json.loads(text)
        if isinstance(given, dict) and _depth(given) <= DEEPEST_ARGUMENTS:
            mended = well_formed(given)
            strict = json.dumps(mended, ensure_ascii=False, allow_nan=False)
            return text if mended == given else strict, None
    if cut_short:
        return "{}", "The arguments were cut off at the output limit, so nothing ran. Send less at a time."
    return "{}", "The arguments were not a JSON object, so nothing ran. Call again with valid JSON."


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
