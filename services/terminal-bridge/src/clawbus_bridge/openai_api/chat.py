"""`POST /v1/chat/completions`: OpenAI's chat API, with an agent in the place of the model."""

from collections.abc import Iterable
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api.content import Message
from clawbus_bridge.openai_api.question import MOST_MESSAGES, Body, question_in
from clawbus_bridge.openai_api.resending import Chats
from clawbus_bridge.openai_api.streaming import EventStream, Json
from clawbus_bridge.openai_api.targets import agent_and_session
from clawbus_bridge.openai_api.turns import Call, Sent
from clawbus_common.events.base import Usage
from clawbus_common.events.channel import ReplyReady
from clawbus_common.runtime.service import Service


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatBody(Body):
    messages: list[Message] = Field(max_length=MOST_MESSAGES)
    stream_options: StreamOptions | None = None
    response_format: dict[str, Any] | None = None
    n: int | None = None


async def complete(service: Service, chats: Chats, request: Request) -> Response:
    config = service.config.current
    if not config.gateway.http.endpoints.chat_completions.enabled:
        raise ApiError(
            404, "This endpoint is switched off by gateway.http.endpoints.chatCompletions.enabled."
        )
    body = ChatBody.parse(await request.body())
    if body.n not in (None, 1):
        raise ApiError(400, "`n` must be 1: a turn has one answer.", param="n")
    question = question_in(body.messages, "messages", answer_format=body.response_format)
    call = Call(service, chats.pace, request, body)
    target = agent_and_session(config, request.headers, body.model, call.session_name("openai"))
    turn = await chats.send(call, question, *target)
    if body.stream:
        chunks = Chunks(turn.sent, bool(body.stream_options and body.stream_options.include_usage))
        return EventStream(turn, chunks, service.config.redactor)

    reply = await turn.answer()
    message = {"role": "assistant", "content": reply.text, "refusal": None}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    completion = _head(turn.sent, "chat.completion") | {"choices": [choice], "usage": _usage(reply.usage)}
    return JSONResponse(completion, headers=turn.sent.headers(reply))


class Chunks:
    def __init__(self, sent: Sent, with_usage: bool) -> None:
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
            yield self._head | {"choices": [], "usage": _usage(reply.usage)}

    def _chunk(self, delta: Json, ending: str | None = None) -> Json:
        return self._head | {
            "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": ending}]
        }


def _head(sent: Sent, kind: str) -> Json:
    return {
        "id": sent.message.id.replace("resp_", "chatcmpl-"),
        "object": kind,
        "created": sent.created,
        "model": sent.message.details.get("model"),
    }


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
