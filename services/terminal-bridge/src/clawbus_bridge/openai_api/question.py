"""What a request asks: its new message, and the conversation before that."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api.content import NO_CLIENT_TOOLS, Message, Upload
from clawbus_common.config.source import dotted
from clawbus_common.events.channel import LONGEST_TEXT, Exchange
from clawbus_common.text.slash_commands import command_in, takes_attachments

MOST_MESSAGES = 5000
MOST_FILES = 20


@dataclass(frozen=True)
class Question:
    text: str
    instructions: str | None
    uploads: tuple[Upload, ...]
    earlier: tuple[Exchange, ...] | None
    """Unset when the caller sent only what is new."""
    wants_json: bool = False


class Body(BaseModel):
    """What both endpoints take. Fields that only tune a model are ignored: the agent has its own settings."""

    model_config = ConfigDict(extra="allow")

    model: str = "clawbus"
    user: str | int | None = None
    stream: bool | None = None

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        try:
            body = cls.model_validate_json(raw.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            param, cause = dotted(problem["loc"]) or None, problem["msg"].removeprefix("Value error, ")
            raise ApiError(400, f"{param or 'The request body'}: {cause}.", param=param) from None
        for name in ("tools", "functions"):
            body.refuse(name, NO_CLIENT_TOOLS)
        return body

    def refuse(self, name: str, instead: str) -> None:
        """For a field without which the answer would be to another question than the one asked."""
        if (self.model_extra or {}).get(name):
            message = f"`{name}` is not supported. {instead}"
            raise ApiError(400, message, param=name, code="unsupported_parameter")


def _format_rule(wanted: dict[str, Any] | None) -> str | None:
    """An answer's format, as an instruction."""
    match wanted:
        case {"json_schema": {"schema": schema}} | {"schema": schema}:
            described = json.dumps(schema, ensure_ascii=False)
            return f"Answer with JSON alone, without a code fence, that follows this schema: {described}"
        case {"type": "json_object" | "json_schema"}:
            return "Answer with one JSON object alone, without a code fence."
    return None


def question_in(
    messages: Sequence[Message],
    param: str,
    rules: str | None = None,
    answer_format: dict[str, Any] | None = None,
) -> Question:
    json_rule = _format_rule(answer_format)
    told = (message.text for message in messages if message.role in ("system", "developer"))
    instructions = "\n\n".join(filter(None, (rules, json_rule, *told)))
    said = [m for m in messages if m.role in ("user", "assistant")]
    if len(instructions) + sum(len(message.text) for message in said) > LONGEST_TEXT:
        raise ApiError(413, f"The input is too large: the limit is {LONGEST_TEXT:,} characters.", param=param)
    # Some front ends end on the empty answer that they are about to fill.
    while said and said[-1].role == "assistant" and not said[-1].text.strip():
        said.pop()
    if said and said[-1].role == "assistant":
        raise ApiError(400, f"`{param}` must end with a message from the user.", param=param)

    # Without an answer among them, several messages are the parts of one.
    cut = -1 if any(message.role == "assistant" for message in said) else 0
    before, new = said[:cut], said[cut:]
    text, uploads = _joined(new), [upload for message in new for upload in message.uploads]
    if not (text or uploads):
        raise ApiError(400, f"`{param}` is empty. Send some text from the user.", param=param)
    if len(uploads) > MOST_FILES:
        raise ApiError(413, f"A message takes at most {MOST_FILES} pictures and files.", param=param)
    if not before:
        return Question(text, instructions or None, tuple(uploads), None, bool(json_rule))
    exchanges, files = _conversation(before)
    return Question(text, instructions or None, (*files, *uploads)[-MOST_FILES:], exchanges, bool(json_rule))


def _conversation(messages: Sequence[Message]) -> tuple[tuple[Exchange, ...], list[Upload]]:
    turns: list[tuple[str, list[Message]]] = [] if messages[0].role == "user" else [("", [])]
    files: list[Upload] = []
    for message in messages:
        if message.role == "assistant":
            turns[-1][1].append(message)
            continue
        turns.append((message.text, []))
        if command_in(message.text) == "new":
            files.clear()
        files += (
            replace(f, attachment=f.attachment.model_copy(update={"earlier": True})) for f in message.uploads
        )
    return as_heard(Exchange(question=asked, answer=_joined(answers)) for asked, answers in turns), files


def as_heard(exchanges: Iterable[Exchange]) -> tuple[Exchange, ...]:
    """The conversation as the model had it: commands are no part of it, but they have their effects."""
    heard: list[Exchange] = []
    for exchange in exchanges:
        command = command_in(exchange.question)
        if command == "new":
            heard.clear()
        elif command == "approve" and heard:
            heard[-1] = Exchange(question=heard[-1].question, answer=exchange.answer)
        elif command == "stop" and heard and not heard[-1].answer:
            heard[-1] = Exchange(question=heard[-1].question, stopped=True)
        elif takes_attachments(command):
            heard.append(exchange)
    return tuple(heard)


def _joined(messages: Iterable[Message]) -> str:
    return "\n\n".join(message.text for message in messages if message.text.strip())
