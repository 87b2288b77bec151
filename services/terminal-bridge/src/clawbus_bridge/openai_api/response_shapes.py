"""A turn as the Responses API shows it: whole, and as events."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Literal

from pydantic import BaseModel

from clawbus_bridge.openai_api.streaming import Json
from clawbus_bridge.openai_api.turns import FAILURES, StoredRequest
from clawbus_common.events.base import Usage
from clawbus_common.events.channel import ReplyReady


class OutputText(BaseModel):
    type: Literal["output_text"]
    text: str
    annotations: list[Json]


class OutputMessage(BaseModel):
    type: Literal["message"]
    id: str
    role: Literal["assistant"]
    status: Literal["in_progress", "completed"]
    content: list[OutputText]


class ResponseError(BaseModel):
    code: str
    type: str
    message: str


class ResponseUsage(BaseModel):
    input_tokens: int
    input_tokens_details: dict[str, int]
    output_tokens: int
    output_tokens_details: dict[str, int]
    total_tokens: int


class Metadata(BaseModel, extra="allow"):
    """The caller's own, and these."""

    session_key: str
    answered_by: str
    approval: str


class ResponseObject(BaseModel):
    id: str
    object: Literal["response"]
    created_at: int
    status: Literal["in_progress", "completed", "failed", "cancelled"]
    background: bool
    error: ResponseError | None
    incomplete_details: None = None
    instructions: str | None
    model: str
    output: list[OutputMessage]
    parallel_tool_calls: bool = True
    previous_response_id: str | None
    tool_choice: str = "auto"
    tools: list[Json] = []
    usage: ResponseUsage | None
    metadata: Metadata


def response(sent: StoredRequest, reply: ReplyReady | None) -> Json:
    """Returns a request as a `ResponseObject`'s JSON. With no reply, it is in progress."""
    message, details = sent.message, sent.message.details
    own = details.get("metadata")
    fields: Json = {
        "id": message.id,
        "object": "response",
        "created_at": sent.created,
        "status": "in_progress",
        "background": bool(details.get("background")),
        "error": None,
        "instructions": message.options.instructions,
        "model": details.get("model"),
        "output": [],
        "previous_response_id": details.get("previous_response_id"),
        "usage": reply and _usage(reply.usage),
        "metadata": {
            **(own if isinstance(own, dict) else {}),
            "session_key": (reply and reply.session_key) or message.session_key,
            "answered_by": (reply and reply.model) or "",
            "approval": (reply and reply.approval) or "",
        },
    }
    return ResponseObject.model_validate(fields | (_outcome(sent, reply) if reply else {})).model_dump()


def _outcome(sent: StoredRequest, reply: ReplyReady) -> Json:
    if reply.failure == "stopped":
        return {"status": "cancelled"}
    if reply.failure:
        # Typed clients take only OpenAI's own codes here.
        code = "invalid_prompt" if reply.failure == "refused" else "server_error"
        error = ResponseError(code=code, type=FAILURES[reply.failure][1], message=reply.text)
        return {"status": "failed", "error": error}
    return {"status": "completed", "output": [_item(sent, reply.text)]}


def _usage(usage: Usage) -> ResponseUsage:
    return ResponseUsage(
        input_tokens=usage.input_tokens,
        input_tokens_details={
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        output_tokens=usage.output_tokens,
        output_tokens_details={"reasoning_tokens": 0},
        total_tokens=usage.input_tokens + usage.output_tokens,
    )


def _item(sent: StoredRequest, text: str | None) -> OutputMessage:
    return OutputMessage(
        type="message",
        id=sent.message.id.replace("resp_", "msg_"),
        role="assistant",
        status="in_progress" if text is None else "completed",
        content=[] if text is None else [_part(text)],
    )


def _part(text: str) -> OutputText:
    return OutputText(type="output_text", text=text, annotations=[])


class ResponseEvents:
    """A turn as the Responses API's numbered events, leaving out those up to `starting_after`."""

    def __init__(self, sent: StoredRequest, starting_after: int = -1) -> None:
        self._sent = sent
        self._starting_after = starting_after
        self._numbers = count()
        self._position = {"item_id": _item(sent, None).id, "output_index": 0, "content_index": 0}

    def opening(self) -> Iterable[Json]:
        begun = response(self._sent, None)
        return self._numbered(
            {"type": "response.created", "response": begun},
            {"type": "response.in_progress", "response": begun},
            {
                "type": "response.output_item.added",
                "output_index": 0,
                "item": _item(self._sent, None).model_dump(),
            },
            {"type": "response.content_part.added", **self._position, "part": _part("").model_dump()},
        )

    def text(self, piece: str) -> Iterable[Json]:
        return self._numbered(
            {"type": "response.output_text.delta", **self._position, "delta": piece, "logprobs": []}
        )

    def closing(self, reply: ReplyReady) -> Iterable[Json]:
        ended = response(self._sent, reply)
        if reply.failure:
            error = self._sent.error(reply).body["error"]
            # The SDKs raise only for an event that has `error`, and many callers read nothing but text.
            return self._numbered(
                {"type": "response.failed", "response": ended}, {**error, "type": "error", "error": error}
            )
        return self._numbered(
            {"type": "response.output_text.done", **self._position, "text": reply.text, "logprobs": []},
            {"type": "response.content_part.done", **self._position, "part": _part(reply.text).model_dump()},
            {"type": "response.output_item.done", "output_index": 0, "item": ended["output"][0]},
            {"type": "response.completed", "response": ended},
        )

    def _numbered(self, *events: Json) -> Iterator[Json]:
        for event in events:
            if (number := next(self._numbers)) > self._starting_after:
                yield event | {"sequence_number": number}
