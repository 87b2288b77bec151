"""`/v1/responses`: OpenAI's Responses API, with an agent in the place of the model."""

from typing import Annotated, Any

from fastapi import Request
from fastapi.responses import JSONResponse, Response
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api import turns
from clawbus_bridge.openai_api.calls import ApiCall
from clawbus_bridge.openai_api.content import RequestMessage
from clawbus_bridge.openai_api.continuing import send_after
from clawbus_bridge.openai_api.question import MOST_MESSAGES, TurnBody, question_in
from clawbus_bridge.openai_api.resending import ResentChats
from clawbus_bridge.openai_api.response_shapes import ResponseEvents, response
from clawbus_bridge.openai_api.streaming import EventStream
from clawbus_bridge.openai_api.targets import agent_and_session
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr

FLAT = {"type": ["string", "number", "boolean", "null"]}


def _flat(value: object) -> object:
    if isinstance(value, dict | list):
        raise ValueError(tr("a value must be text or a number"))
    return value


def _as_messages(given: object) -> object:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class TextOptions(BaseModel):
    format: dict[str, Any] | None = None


class ResponseBody(TurnBody):
    input: Annotated[
        list[RequestMessage],
        Field(max_length=MOST_MESSAGES),
        BeforeValidator(_as_messages, json_schema_input_type=str | list[RequestMessage]),
    ]
    instructions: str | None = None
    previous_response_id: str | None = None
    background: bool | None = None
    metadata: dict[str, Annotated[Any, AfterValidator(_flat), WithJsonSchema(FLAT)]] | None = None
    text: TextOptions | None = None


async def create(service: Service, chats: ResentChats, request: Request, body: ResponseBody) -> Response:
    """Starts one turn, and returns its answer, its stream, or in the background its id."""
    body.refuse("conversation", tr("Send `previous_response_id`, or the same `user` each time."))
    body.refuse("prompt", tr("Send the prompt's text as `instructions`."))
    question = question_in(body.input, "input", body.instructions, body.text.format if body.text else None)
    details = body.model_dump(include={"background", "metadata", "previous_response_id"}, exclude_none=True)
    call = ApiCall(service, chats.pace, request, body, details)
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


async def retrieve(service: Service, response_id: str, stream: bool, starting_after: str | None) -> Response:
    """Returns a response as it stands, or streams a background one again."""
    sent = await _find(service, response_id)
    if not stream:
        return JSONResponse(response(sent, await sent.reply_so_far(service.log)))
    # Only these are sent without drafts, so that their events have the same numbers each time.
    if not sent.message.details.get("background"):
        raise ApiError(
            400, tr("Only a response made with `background` can be streamed again."), param="stream"
        )
    try:
        events = ResponseEvents(sent, -1 if starting_after is None else int(starting_after))
    except ValueError:
        raise ApiError(
            400, tr("`starting_after` must be an event's number."), param="starting_after"
        ) from None
    return EventStream(await turns.rejoin(service.log, sent), events, service.config.redactor)


async def cancel(service: Service, response_id: str) -> Response:
    """Stops a response's turn, and returns how it ended."""
    sent = await _find(service, response_id)
    return JSONResponse(response(sent, await turns.cancel(service.log, sent)))


async def _find(service: Service, response_id: str) -> turns.StoredRequest:
    if sent := await turns.find(service.log, response_id):
        return sent
    raise ApiError(
        404, tr("There is no response {response_id!r}.", response_id=response_id[:80]), code="not_found"
    )
