"""`POST /v1/chat/completions`: OpenAI's chat API, with an agent in the place of the model."""

from collections.abc import Iterable
from typing import Any, Literal

from fastapi import Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api.calls import ApiCall
from clawbus_bridge.openai_api.content import RequestMessage
from clawbus_bridge.openai_api.question import MOST_MESSAGES, TurnBody, question_in
from clawbus_bridge.openai_api.resending import ResentChats
from clawbus_bridge.openai_api.streaming import EventStream, Json
from clawbus_bridge.openai_api.targets import agent_and_session
from clawbus_bridge.openai_api.turns import StoredRequest
from clawbus_common.events.base import Usage
from clawbus_common.events.channel import ReplyReady
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatBody(TurnBody):
    messages: list[RequestMessage] = Field(max_length=MOST_MESSAGES)
    stream_options: StreamOptions | None = None
    response_format: dict[str, Any] | None = None
    n: int | None = None


class ChatMessage(BaseModel):
    role: Literal["assistant"]
    content: str
    refusal: None


class Choice(BaseModel):
    index: int
    message: ChatMessage
    logprobs: None
    finish_reason: str


class ChatUsage(BaseModel):
    prompt_tokens: int
    prompt_tokens_details: dict[str, int]
    completion_tokens: int
    total_tokens: int


class ChatCompletion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: ChatUsage


async def complete(service: Service, chats: ResentChats, request: Request, body: ChatBody) -> Response:
    """Runs one turn, and returns its answer whole or as a stream."""
    config = service.config.current
    if body.n not in (None, 1):
        raise ApiError(400, tr("`n` must be 1: a turn has one answer."), param="n")
    question = question_in(body.messages, "messages", answer_format=body.response_format)
    call = ApiCall(service, chats.pace, request, body)
    target = agent_and_session(config, request.headers, body.model, call.session_name("openai"))
    turn = await chats.send(call, question, *target)
    if body.stream:
        chunks = Chunks(turn.sent, bool(body.stream_options and body.stream_options.include_usage))
        return EventStream(turn, chunks, service.config.redactor)

    reply = await turn.answer()
    message = ChatMessage(role="assistant", content=reply.text, refusal=None)
    choice = Choice(index=0, message=message, logprobs=None, finish_reason="stop")
    completion = ChatCompletion(
        **_head(turn.sent, "chat.completion"), choices=[choice], usage=_usage(reply.usage)
    )
    return JSONResponse(completion.model_dump(), headers=turn.sent.headers(reply))


class Chunks:
    """A turn as the chat API's stream of chunks."""

    def __init__(self, sent: StoredRequest, with_usage: bool) -> None:
        self._sent = sent
        self._with_usage = with_usage
        self._head = _head(sent, "chat.completion.chunk") | ({"usage": None} if with_usage else {})

    def opening(self) -> Iterable[Json]:
        yield self._chunk({"role": "assistant", "content": ""})

    def text(self, piece: str) -> Iterable[Json]:
        yield self._chunk({"content": piece})

    def closing(self, reply: ReplyReady) -> Iterable[Json]:
        if reply.failure:
            yield self._sent.error(reply).body
            return
        yield self._chunk({}, "stop")
        if self._with_usage:
            yield self._head | {"choices": [], "usage": _usage(reply.usage).model_dump()}

    def _chunk(self, delta: Json, ending: str | None = None) -> Json:
        return self._head | {
            "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": ending}]
        }


def _head(sent: StoredRequest, kind: str) -> Json:
    return {
        "id": sent.message.id.replace("resp_", "chatcmpl-"),
        "object": kind,
        "created": sent.created,
        "model": sent.message.details.get("model"),
    }


def _usage(usage: Usage) -> ChatUsage:
    return ChatUsage(
        prompt_tokens=usage.input_tokens,
        prompt_tokens_details={"cached_tokens": usage.cache_read_tokens},
        completion_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
    )
