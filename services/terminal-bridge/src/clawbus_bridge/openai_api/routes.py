"""The routes, and the work that goes on behind them."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from clawbus_bridge.openai_api import chat, models, responses
from clawbus_bridge.openai_api.resending import Chats
from clawbus_common.runtime.service import Service


@asynccontextmanager
async def door(service: Service) -> AsyncIterator[APIRouter]:
    router, chats, started = APIRouter(), Chats(), int(time.time())

    @router.post("/v1/responses")
    async def create_response(request: Request) -> Response:
        return await responses.create(service, chats, request)

    @router.get("/v1/responses/{response_id}")
    async def retrieve_response(response_id: str, request: Request) -> Response:
        return await responses.retrieve(service, request, response_id)

    @router.post("/v1/responses/{response_id}/cancel")
    async def cancel_response(response_id: str) -> Response:
        return await responses.cancel(service, response_id)

    @router.post("/v1/chat/completions")
    async def complete_chat(request: Request) -> Response:
        return await chat.complete(service, chats, request)

    @router.get("/v1/models")
    async def list_models() -> Response:
        return JSONResponse(models.listing(service.config.current, started))

    @router.get("/v1/models/{name:path}")
    async def retrieve_model(name: str) -> Response:
        return JSONResponse(models.named(service.config.current, name, started))

    yield router
