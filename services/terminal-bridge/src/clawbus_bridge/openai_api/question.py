"""What a request asks: its new message, and the conversation before that."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from clawbus_bridge.http.errors import ApiError, invalid_body
from clawbus_bridge.openai_api.content import NO_CLIENT_TOOLS, RequestMessage, Upload
from clawbus_common.events.channel import LONGEST_TEXT, Exchange
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import command_in, takes_attachments

MOST_MESSAGES = 5000
MOST_FILES = 20


@dataclass(frozen=True)
class Question:
    """A request's new message, with what it brings along."""

    text: str
    instructions: str | None
    uploads: tuple[Upload, ...]
    earlier: tuple[Exchange, ...] | None
    """Unset when the caller sent only what is new."""
    wants_json: bool = False


class TurnBody(BaseModel):
    """What both endpoints take. Fields that only tune a model are ignored: the agent has its own settings."""

    model_config = ConfigDict(extra="allow")

    model: str = "clawbus"
    user: str | int | None = None
    stream: bool | None = None

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        """Reads a body's bytes, or raises the 400 that names the first problem."""
        try:
            body = cls.model_validate_json(raw.removeprefix(BOM_UTF8))
        except ValidationError as error:
            raise invalid_body(error, tr("The request body")) from None
        for name in ("tools", "functions"):
            body.refuse(name, tr(NO_CLIENT_TOOLS))
        return body

    def refuse(self, name: str, instead: str) -> None:
        """Raises a 400 if a field is set that we lack, and without which the answer would be to another question."""
        if (self.model_extra or {}).get(name):
            message = tr("`{name}` is not supported. {instead}", name=name, instead=instead)
            raise ApiError(400, message, param=name, code="unsupported_parameter")


def _format_rule(answer_format: dict[str, Any] | None) -> str | None:
    """Words an answer's format as an instruction to the model."""
    match answer_format:
        case {"json_schema": {"schema": schema}} | {"schema": schema}:
            described = json.dumps(schema, ensure_ascii=False)
            return f"Answer with JSON alone, without a code fence, that follows this schema: {described}"
        case {"type": "json_object" | "json_schema"}:
            return "Answer with one JSON object alone, without a code fence."
    return None


def question_in(
    messages: Sequence[RequestMessage],
    param: str,
    rules: str | None = None,
    answer_format: dict[str, Any] | None = None,
) -> Question:
    """Splits a request's messages into instructions, history and the new message. `param` names them in errors."""
    json_rule = _format_rule(answer_format)
    told = (message.text for message in messages if message.role in ("system", "developer"))
    instructions = "\n\n".join(filter(None, (rules, json_rule, *told)))
    said = [m for m in messages if m.role in ("user", "assistant")]
    if len(instructions) + sum(len(message.text) for message in said) > LONGEST_TEXT:
        raise ApiError(
            413,
            tr("The input is too large: the limit is {limit:,} characters.", limit=LONGEST_TEXT),
            param=param,
        )
    # Some front ends end on the empty answer that they are about to fill.
    while said and said[-1].role == "assistant" and not said[-1].text.strip():
        said.pop()
    if said and said[-1].role == "assistant":
        raise ApiError(400, tr("`{param}` must end with a message from the user.", param=param), param=param)

    # Without an answer among them, several messages are the parts of one.
    cut = -1 if any(message.role == "assistant" for message in said) else 0
    before, new = said[:cut], said[cut:]
    text, uploads = _joined(new), [upload for message in new for upload in message.uploads]
    if not (text or uploads):
        raise ApiError(400, tr("`{param}` is empty. Send some text from the user.", param=param), param=param)
    if len(uploads) > MOST_FILES:
        raise ApiError(
            413, tr("A message takes at most {limit} pictures and files.", limit=MOST_FILES), param=param
        )
    if not before:
        return Question(text, instructions or None, tuple(uploads), None, bool(json_rule))
    exchanges, files = _conversation(before)
    return Question(text, instructions or None, (*files, *uploads)[-MOST_FILES:], exchanges, bool(json_rule))


def _conversation(messages: Sequence[RequestMessage]) -> tuple[tuple[Exchange, ...], list[Upload]]:
    """Pairs earlier messages into exchanges, and collects their files."""
    turns: list[tuple[str, list[RequestMessage]]] = [] if messages[0].role == "user" else [("", [])]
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
    """Returns the conversation as the model had it: commands are no part of it, but they have their effects."""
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


def _joined(messages: Iterable[RequestMessage]) -> str:
    return "\n\n".join(message.text for message in messages if message.text.strip())
