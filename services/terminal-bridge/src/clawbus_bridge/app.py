"""The FastAPI application: every package's routes, the health checks, and errors as responses."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from clawbus_bridge.http.errors import ApiError, invalid_field, no_room
from clawbus_bridge.http.guard import Guard
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.home.disk import DiskFull
from clawbus_common.runtime.service import Service, missing_for_a_turn
from clawbus_common.text.i18n import tr


class Health(BaseModel):
    ok: bool


class Readiness(BaseModel):
    ready: bool
    waiting_for: list[str] = Field(serialization_alias="waitingFor")


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Returns FastAPI's document without the 422 that it adds for invalid input, which is a 400 here."""
        document = super().openapi()
        for path in document["paths"].values():
            for operation in path.values():
                if "HTTPValidationError" in str(operation["responses"].get("422")):
                    del operation["responses"]["422"]
        for name in ("HTTPValidationError", "ValidationError"):
            document["components"]["schemas"].pop(name, None)
        return document


def build_app(service: Service, routers: Iterable[APIRouter]) -> Guard:
    """Returns the application, behind the guard that checks tokens and limits."""
    app = _App(title="Clawbus", version=version("clawbus"), docs_url=None, redoc_url=None)
    for router in routers:
        # `include_router` would build every route a second time, which slows the start.
        app.router.routes.extend(router.routes)

    @app.get("/healthz", operation_id="health", summary="Whether the process is up")
    async def health() -> Health:
        return Health(ok=True)

    @app.get(
        "/readyz",
        operation_id="readiness",
        summary="Whether a message sent now would be served",
        responses={503: {"description": "It would not.", "model": Readiness}},
    )
    async def readiness(response: Response) -> Readiness:
        missing = await missing_for_a_turn(service.log)
        try:
            require_room(service.config)
        except DiskFull:
            missing.append("disk space")
        response.status_code = 503 if missing else 200
        return Readiness(ready=not missing, waiting_for=missing)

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
        return invalid_field(place, first["msg"], tr("The body")).response

    @app.exception_handler(ClientDisconnect)
    async def hung_up(*_: object) -> Response:
        return Response(status_code=400)

    return Guard(app, service.config)
