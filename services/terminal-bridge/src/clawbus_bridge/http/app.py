"""The routes of the HTTP port."""

from collections.abc import Iterable

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from clawbus_bridge.hooks import Hooks
from clawbus_bridge.http import openapi
from clawbus_bridge.http.errors import ApiError, no_room
from clawbus_bridge.http.guard import Guard
from clawbus_bridge.memory import search_memory
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.config.source import dotted
from clawbus_common.home.disk import DiskFull
from clawbus_common.runtime.service import Service, missing_for_a_turn


def build_app(service: Service, doors: Iterable[APIRouter]) -> Guard:
    app = FastAPI(openapi_url=None)
    hooks = Hooks(service)
    for door in doors:
        app.include_router(door)

    @app.get("/openapi.json")
    async def description() -> JSONResponse:
        return JSONResponse(openapi.document())

    @app.get("/healthz")
    async def health() -> JSONResponse:
        return JSONResponse({"ok": True})

    @app.get("/readyz")
    async def readiness() -> JSONResponse:
        missing = await missing_for_a_turn(service.log)
        try:
            require_room(service.config)
        except DiskFull:
            missing.append("disk space")
        return JSONResponse({"ready": not missing, "waitingFor": missing}, 503 if missing else 200)

    @app.post("/api/memory/search")
    async def memory_search(request: Request) -> JSONResponse:
        return await search_memory(service, request)

    @app.post("/hooks/{name}")
    async def hook(name: str, request: Request) -> JSONResponse:
        return await hooks.call(name, request)

    @app.exception_handler(ApiError)
    async def refuse(_: Request, error: ApiError) -> Response:
        return error.response

    @app.exception_handler(DiskFull)
    async def disk_full(_: Request, error: DiskFull) -> Response:
        return no_room(error).response

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}: {request.method} {request.url.path[:200]}."
        return ApiError(error.status_code, message, headers=error.headers).response

    @app.exception_handler(RequestValidationError)
    async def not_valid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        place = () if first["type"] == "json_invalid" else first["loc"][1:]
        name = dotted(place) if place else None
        return ApiError(400, f"{name or 'The body'}: {first['msg']}.", param=name).response

    @app.exception_handler(ClientDisconnect)
    async def hung_up(*_: object) -> Response:
        return Response(status_code=400)

    return Guard(app, service.config)
