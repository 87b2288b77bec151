"""The routes of the OpenAI-compatible API, as the OpenAPI document shows them."""

import time
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Path, Query, Request, Response
from pydantic import BeforeValidator, WithJsonSchema

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.http.routing import (
    ERRORS,
    GATEWAY_TOKEN,
    IDEMPOTENCY_KEY,
    MAY_STREAM,
    RawBodyRoute,
    errors,
)
from clawbus_bridge.openai_api import chat, models, responses
from clawbus_bridge.openai_api.chat import ChatBody, ChatCompletion
from clawbus_bridge.openai_api.resending import ResentChats
from clawbus_bridge.openai_api.response_shapes import ResponseObject
from clawbus_bridge.openai_api.responses import ResponseBody
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr

ResponseId = Annotated[str, Path(description="A response's `id`.")]
RESPONSE_EXAMPLE = {"model": "clawbus", "input": "Hello", "user": "laptop"}
CHAT_EXAMPLE = {"model": "clawbus", "messages": [{"role": "user", "content": "Hello"}]}


async def _turn_headers(
    key: Annotated[str, Header(alias="Idempotency-Key", description=IDEMPOTENCY_KEY)] = "",
    x_clawbus_agent_id: Annotated[str, Header(description="The agent; wins over `model`.")] = "",
    x_clawbus_session_key: Annotated[str, Header(description="The session; wins over `user`.")] = "",
    x_clawbus_model: Annotated[str, Header(description="Another `provider/id` for this turn.")] = "",
    traceparent: Annotated[str, Header(description="Joins the message to your trace.")] = "",
) -> None:
    """Declares a turn's headers. They are read from the request, since three have OpenClaw's spelling too."""


def openai_routes(service: Service) -> APIRouter:
    router = APIRouter(route_class=RawBodyRoute, dependencies=[GATEWAY_TOKEN])
    chats, started = ResentChats(), int(time.time())

    async def responses_enabled() -> None:
        if not service.config.current.gateway.http.endpoints.responses.enabled:
            raise ApiError(
                404, tr("This endpoint is switched off by gateway.http.endpoints.responses.enabled.")
            )

    async def chat_enabled() -> None:
        if not service.config.current.gateway.http.endpoints.chat_completions.enabled:
            raise ApiError(
                404, tr("This endpoint is switched off by gateway.http.endpoints.chatCompletions.enabled.")
            )

    @router.post(
        "/v1/responses",
        operation_id="createResponse",
        summary="One turn, in the shape of OpenAI's Responses API",
        dependencies=[Depends(responses_enabled), Depends(_turn_headers)],
        response_model=ResponseObject,
        responses=MAY_STREAM | errors(*ERRORS),
    )
    async def create_response(
        request: Request,
        body: Annotated[ResponseBody, Body(examples=[RESPONSE_EXAMPLE]), BeforeValidator(ResponseBody.parse)],
    ) -> Response:
        return await responses.create(service, chats, request, body)

    @router.get(
        "/v1/responses/{response_id}",
        operation_id="getResponse",
        summary="A response as it stands",
        dependencies=[Depends(responses_enabled)],
        response_model=ResponseObject,
        responses=MAY_STREAM | errors(400, 404, 503),
    )
    async def retrieve_response(
        response_id: ResponseId,
        stream: Annotated[str, Query(description="`true` streams a background response again.")] = "",
        starting_after: Annotated[
            str | None,
            Query(description="The number of the last event that was received."),
            WithJsonSchema({"type": "integer"}),
        ] = None,
    ) -> Response:
        return await responses.retrieve(service, response_id, stream.lower() == "true", starting_after)

    @router.post(
        "/v1/responses/{response_id}/cancel",
        operation_id="cancelResponse",
        summary="End a response's turn",
        dependencies=[Depends(responses_enabled)],
        response_model=ResponseObject,
        responses=errors(404, 503),
    )
    async def cancel_response(response_id: ResponseId) -> Response:
        return await responses.cancel(service, response_id)

    @router.post(
        "/v1/chat/completions",
        operation_id="createChatCompletion",
        summary="One turn, in the shape of OpenAI's chat API",
        dependencies=[Depends(chat_enabled), Depends(_turn_headers)],
        response_model=ChatCompletion,
        responses=MAY_STREAM | errors(*ERRORS),
    )
    async def complete_chat(
        request: Request,
        body: Annotated[ChatBody, Body(examples=[CHAT_EXAMPLE]), BeforeValidator(ChatBody.parse)],
    ) -> Response:
        return await chat.complete(service, chats, request, body)

    @router.get(
        "/v1/models",
        operation_id="listModels",
        summary="The agents, the default one first",
        responses=errors(),
    )
    async def list_models() -> models.Models:
        return models.listing(service.config.current, started)

    @router.get("/v1/models/{name:path}", operation_id="getModel", summary="One agent", responses=errors(404))
    async def retrieve_model(name: Annotated[str, Path(description="A model's `id`.")]) -> models.Model:
        return models.named(service.config.current, name, started)

    return router
