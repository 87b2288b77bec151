"""Turns a model's answer into an event from which a valid next request can be built."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from clawbus_common.events.request_format import Prompt, portable_id
from clawbus_common.events.session import Json, ModelRequested, ModelResponded, ToolCall
from clawbus_runner.models.parsing.arguments import read_arguments, tool_name, well_formed
from clawbus_runner.models.parsing.inline_reasoning import split
from clawbus_runner.models.parsing.written_calls import WrittenCall, extract
from clawbus_runner.money.usage import ReportedUsage

NATIVE_FIELDS = ("reasoning_content", "thinking_blocks", "reasoning_items", "reasoning_details")
USABLE_ID = re.compile(r"[!-~]{1,128}?(?:__thought__[!-~]+)?")
WRITTEN_AS_TEXT = (
    "This call was written as text, and is incomplete or unclear, so nothing ran and the user did not see it. "
    "Make it again as a proper tool call. To show such markup to the user, put it in a code block."
)


@dataclass(frozen=True)
class RawAnswer:
    """A model's answer as litellm gives it."""

    message: Json
    finish_reason: str
    """Empty where the answer has no end."""
    reported: ReportedUsage


@dataclass(frozen=True)
class Answer(RawAnswer):
    """An answer whose content has been split into its parts."""

    reasoning: str
    """What stood between `<think>` tags."""
    text: str
    """What is meant for the person."""
    written_calls: list[WrittenCall]


def parse_answer(raw: RawAnswer, prompt: Prompt) -> Answer:
    """Separates an answer's text from the reasoning and the tool calls that were written into it."""
    content = well_formed(raw.message.get("content") or "")
    reasoning, text = split(content, cut_short=raw.finish_reason == "length")
    read = (each["content"] for each in prompt.messages if each["role"] in ("user", "tool"))
    text, calls = extract(text, _offered(prompt), (each for each in read if isinstance(each, str)))
    return Answer(raw.message, raw.finish_reason, raw.reported, reasoning, text, calls)


def as_event(request: ModelRequested, prompt: Prompt, answer: Answer) -> ModelResponded:
    """Builds the `model.responded` event, with a usable id, name and arguments for each tool call."""
    message, cut_short = well_formed(answer.message), answer.finish_reason == "length"
    taken = {earlier["tool_call_id"] for earlier in prompt.messages if earlier["role"] == "tool"}
    calls = []
    for index, (given, name, arguments, problem) in enumerate(
        _calls(message.get("tool_calls") or [], answer.written_calls, _offered(prompt), cut_short)
    ):
        position = f"{request.id}.c{index}"
        provider_id = given if USABLE_ID.fullmatch(given) and given not in taken else portable_id(position)
        taken.add(provider_id)
        calls.append(
            ToolCall(id=position, provider_id=provider_id, name=name, arguments=arguments, problem=problem)
        )

    # OpenRouter wants its details back at the top level, and litellm would resend them where it put them.
    extra = message.get("provider_specific_fields") or {}
    found = {
        "reasoning_content": answer.reasoning.strip(),
        "reasoning_details": extra.get("reasoning_details"),
    }
    native = {field: value for field in NATIVE_FIELDS if (value := message.get(field) or found.get(field))}
    if signatures := extra.get("thought_signatures"):
        native["provider_specific_fields"] = {"thought_signatures": signatures}
    return ModelResponded(
        request=request.id,
        model=request.model,
        text=answer.text,
        calls=tuple(calls),
        native=native,
        cut_short=cut_short,
        usage=answer.reported.usage,
    )


def _calls(
    native: list[Json], written: list[WrittenCall], offered: list[str], cut_short: bool
) -> Iterator[tuple[str, str, str, str | None]]:
    """Yields each call's id, name, arguments and problem: first the native calls, then those written as text."""
    made = []
    for raw in native:
        function = raw.get("function") or {}
        name = tool_name(str(function.get("name") or ""), offered)
        arguments, problem = read_arguments(
            function.get("arguments") or "", cut_short=cut_short and raw is native[-1]
        )
        made.append((name, arguments))
        yield str(raw.get("id") or ""), name, arguments, problem
    # A model that was offered no tools could not be sent a result.
    for call in written if offered else ():
        name = tool_name(call.name, offered)
        if call.arguments is None:
            arguments, problem = "{}", read_arguments("", cut_short=cut_short)[1] or WRITTEN_AS_TEXT
        else:
            arguments, problem = read_arguments(call.arguments, cut_short=False)
        # Some servers parse a call and leave its text in as well.
        if not any(name == each and (problem or _alike(arguments, given)) for each, given in made):
            yield "", name, arguments, problem


def _alike(first: str, second: str) -> bool:
    """Says whether two calls' arguments are equal as text, since values written between tags have no type."""
    one, other = (
        {key: str(each).strip().lower() for key, each in json.loads(text).items()} for text in (first, second)
    )
    return one == other


def _offered(prompt: Prompt) -> list[str]:
    return [tool["function"]["name"] for tool in prompt.tools]


def joined_details(pieces: list[Json]) -> list[Json]:
    """Joins the pieces in which OpenRouter streams each block of reasoning. The last piece holds the signature."""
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
