"""`/v1/responses`: OpenAI's Responses API, with an agent in the place of the model."""

from typing import Annotated, Any

from fastapi import Request
from fastapi.responses import JSONResponse, Response
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api import turns
from clawbus_bridge.openai_api.content import Message
from clawbus_bridge.openai_api.continuing import send_after
from clawbus_bridge.openai_api.question import MOST_MESSAGES, Body, question_in
from clawbus_bridge.openai_api.resending import Chats
from clawbus_bridge.openai_api.response_shapes import ResponseEvents, response
from clawbus_bridge.openai_api.streaming import EventStream
from clawbus_bridge.openai_api.targets import agent_and_session
from clawbus_common.runtime.service import Service

FLAT = {"type": ["string", "number", "boolean", "null"]}


def _flat(value: object) -> object:
    if isinstance(value, dict | list):
        raise ValueError("a value must be text or a number")
    return value


def _as_messages(given: object) -> object:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class Text(BaseModel):
    format: dict[str, Any] | None = None


class ResponseBody(Body):
    input: Annotated[
        list[Message],
        Field(max_length=MOST_MESSAGES),
        BeforeValidator(_as_messages, json_schema_input_type=str | list[Message]),
    ]
    instructions: str | None = None
    previous_response_id: str | None = None
    background: bool | None = None
    metadata: dict[str, Annotated[Any, AfterValidator(_flat), WithJsonSchema(FLAT)]] | None = None
    text: Text | None = None


async def create(service: Service, chats: Chats, request: Request) -> Response:
    _check_enabled(service)
    body = ResponseBody.parse(await request.body())
    body.refuse("conversation", "Send `previous_response_id`, or the same `user` each time.")
    body.refuse("prompt", "Send the prompt's text as `instructions`.")
    question = question_in(body.input, "input", body.instructions, body.text.format if body.text else None)
    details = body.model_dump(include={"background", "metadata", "previous_response_id"}, exclude_none=True)
    call = turns.Call(service, chats.pace, request, body, details)
    if body.previous_response_id:
        turn = await send_after(call, question, body.previous_response_id)
    else:
        name = call.session_name("openresponses")
        target = agent_and_session(service.config.current, request.headers, body.model, name)
        turn = await chats.send(call, question, *target)

    if body.stream:
        return EventStream(turn, ResponseEvents(turn.sent), service.config.redactor)
    if body.background:
        await turn.close()
        reply = await turn.sent.reply_so_far(service.log) if turn.is_repeat else None
    else:
        reply = await turn.answer()
    return JSONResponse(response(turn.sent, reply), headers=turn.sent.headers(reply))


async def retrieve(service: Service, request: Request, response_id: str) -> Response:
    sent = await _find(service, response_id)
    if request.query_params.get("stream", "").lower() != "true":
        return JSONResponse(response(sent, await sent.reply_so_far(service.log)))
    # Only these are sent without drafts, so that their events have the same numbers each time.
    if not sent.message.details.get("background"):
        raise ApiError(400, "Only a response made with `background` can be streamed again.", param="stream")
    try:
        events = ResponseEvents(sent, int(request.query_params.get("starting_after", -1)))
    except ValueError:
        raise ApiError(400, "`starting_after` must be an event's number.", param="starting_after") from None
    return EventStream(await turns.rejoin(service.log, sent), events, service.config.redactor)


async def cancel(service: Service, response_id: str) -> Response:
    sent = await _find(service, response_id)
    return JSONResponse(response(sent, await turns.cancel(service.log, sent)))


async def _find(service: Service, response_id: str) -> turns.Sent:
    _check_enabled(service)
    if sent := await turns.find(service.log, response_id):
        return sent
    raise ApiError(404, f"There is no response {response_id[:80]!r}.", code="not_found")


def _check_enabled(service: Service) -> None:
    if not service.config.current.gateway.http.endpoints.responses.enabled:
        raise ApiError(404, "This endpoint is switched off by gateway.http.endpoints.responses.enabled.")
