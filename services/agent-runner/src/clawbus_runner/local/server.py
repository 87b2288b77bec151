"""Serves one engine through OpenAI's chat endpoint. Its errors are in English, like any provider's."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Sequence
from contextlib import aclosing

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import ValidationError

from clawbus_runner.local.engine import AnswerChunk, Ending, Engine
from clawbus_runner.local.errors import LocalModelError, RequestRefusedError
from clawbus_runner.local.request import ChatRequest

Json = dict[str, object]


def build_app(engine: Engine, model_id: str, api_key: str) -> FastAPI:
    """Returns the app that answers chat requests which carry `api_key`."""
    app = FastAPI(openapi_url=None)

    @app.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        offered = request.headers.get("authorization", "")
        if not secrets.compare_digest(offered.encode(), f"Bearer {api_key}".encode()):
            return JSONResponse(_error("The key for this local model is wrong.", "invalid_api_key"), 401)
        try:
            chat = _parse(await request.body())
            respond = _streamed if chat.stream else _plain
            envelope = {
                "id": f"chatcmpl-{secrets.token_hex(12)}",
                "created": int(time.time()),
                "model": model_id,
            }
            return await _unless_hung_up(request, respond(engine.answer(chat), envelope))
        except RequestRefusedError as error:
            return JSONResponse(_error(str(error), error.code), 400)
        except LocalModelError as error:
            return JSONResponse(_error(str(error), "engine_failed"), 500)

    return app


def _parse(body: bytes) -> ChatRequest:
    try:
        return ChatRequest.model_validate_json(body)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}" for each in error.errors())
        raise RequestRefusedError("; ".join(problems)) from error


async def _unless_hung_up(request: Request, responding: Coroutine[None, None, Response]) -> Response:
    """Awaits the response, and cancels it if the caller disconnects first."""
    # With the body read, the only message left to receive is the disconnect.
    hang_up = asyncio.ensure_future(request.receive())
    response = asyncio.ensure_future(responding)
    try:
        await asyncio.wait([hang_up, response], return_when=asyncio.FIRST_COMPLETED)
        return response.result() if response.done() else Response(status_code=499)
    finally:
        hang_up.cancel()
        response.cancel()


async def _plain(answer: AsyncGenerator[AnswerChunk, None], envelope: Json) -> Response:
    pieces = [piece async for piece in answer]
    ending = pieces[-1].ending
    assert ending, "the engine's stream stops only at an ending or an error"
    choice = {"index": 0, "message": _message(pieces), "finish_reason": ending.finish_reason}
    return JSONResponse(
        {**envelope, "object": "chat.completion", "choices": [choice], "usage": _usage(ending)}
    )


async def _streamed(answer: AsyncGenerator[AnswerChunk, None], envelope: Json) -> Response:
    # The status waits for the first piece, so that a refused prompt is still a 400.
    first = await anext(answer)
    events = _events(first, answer, {**envelope, "object": "chat.completion.chunk"})
    return StreamingResponse(events, media_type="text/event-stream")


async def _events(
    first: AnswerChunk, rest: AsyncGenerator[AnswerChunk, None], envelope: Json
) -> AsyncIterator[str]:
    def delta(message: Json, finish_reason: str | None = None) -> str:
        return _event(
            {**envelope, "choices": [{"index": 0, "delta": message, "finish_reason": finish_reason}]}
        )

    async with aclosing(rest):
        piece, calls_sent = first, 0
        try:
            while True:
                yield delta(_message([piece], first_call_index=calls_sent))
                calls_sent += len(piece.tool_calls)
                if piece.ending:
                    break
                piece = await anext(rest)
        except LocalModelError as error:
            yield _event(_error(str(error), "engine_failed"))
            return
    yield delta({}, piece.ending.finish_reason)
    yield _event({**envelope, "choices": [], "usage": _usage(piece.ending)})
    yield "data: [DONE]\n\n"


def _message(pieces: Sequence[AnswerChunk], first_call_index: int = 0) -> Json:
    message: Json = {"role": "assistant", "content": "".join(piece.text for piece in pieces)}
    if reasoning := "".join(piece.reasoning for piece in pieces):
        message["reasoning_content"] = reasoning
    if calls := [call for piece in pieces for call in piece.tool_calls]:
        message["tool_calls"] = [
            {"index": index, **call.model_dump()} for index, call in enumerate(calls, first_call_index)
        ]
    return message


def _usage(ending: Ending) -> Json:
    return {
        "prompt_tokens": ending.prompt_tokens,
        "completion_tokens": ending.completion_tokens,
        "total_tokens": ending.prompt_tokens + ending.completion_tokens,
    }


def _error(message: str, code: str) -> Json:
    return {"error": {"message": message, "code": code}}


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"
