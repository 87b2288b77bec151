"""The dashboard's files, its sign-in, and the routes of its pages."""

import asyncio
import importlib
import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles

from clawbus_bridge.dashboard import markdown, pages
from clawbus_bridge.dashboard.sign_in import NEW_LINK, Codes, SignInLink, SignInLinkRequest
from clawbus_bridge.http.address import address
from clawbus_bridge.http.credentials import Credentials, bearer
from clawbus_bridge.http.errors import ApiError, no_room
from clawbus_bridge.http.guard import DASHBOARD, DASHBOARD_API, SIGN_IN_PATH
from clawbus_common.bus.cancellation import stop
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.errors import ClawbusError
from clawbus_common.home.disk import DiskFull
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr

STATIC = Path(__file__).with_name("static")


@asynccontextmanager
async def dashboard_routes(service: Service) -> AsyncIterator[APIRouter]:
    """Yields the routes, and meanwhile issues sign-in links. Each module of `pages/` adds its own routes."""
    router, files = APIRouter(include_in_schema=False), StaticFiles(directory=STATIC)
    codes, credentials = Codes(service.config), Credentials(service.config)

    async def new_link(_: SignInLinkRequest) -> SignInLink:
        host, port = address(service.config)
        return SignInLink(code=codes.issue(), host=host, port=port)

    async def as_api_errors(request: Request) -> AsyncIterator[None]:
        request.state.credentials = credentials
        try:
            yield
        except DiskFull as error:
            raise no_room(error) from None
        except ClawbusError as error:
            raise ApiError(400, str(error)) from None
        except BUS_ERRORS:
            raise ApiError(503, tr("The log is not answering. Try again."), kind="server_error") from None

    @router.get(DASHBOARD)
    async def add_slash() -> Response:
        return RedirectResponse(f"{DASHBOARD}/")

    @router.get(DASHBOARD + "/")
    async def front_page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    @router.get(DASHBOARD + "/static/{path:path}")
    async def static_file(path: str, request: Request) -> Response:
        return await files.get_response(path, request.scope)

    @router.post(SIGN_IN_PATH)
    async def sign_in(code: Annotated[str, Body(embed=True)]) -> Response:
        if not codes.use(code):
            message = tr("This link has expired or has been used. Run `clawbus dashboard` for a new one.")
            raise ApiError(401, message, kind="unauthorized")
        return JSONResponse({"credential": credentials.issue()})

    @router.post(DASHBOARD_API + "sign-out")
    async def sign_out(authorization: Annotated[str, Header()]) -> Response:
        credentials.revoke(bearer(authorization))
        return JSONResponse({})

    @router.get(DASHBOARD_API + "agents")
    async def list_agents() -> Response:
        agents = service.config.current.agents
        listed = [{"id": agent.id, "name": agent.name or agent.id} for agent in agents.all]
        return JSONResponse({"default": agents.default.id, "agents": listed})

    @router.post(DASHBOARD_API + "markdown")
    def render_markdown(texts: Annotated[list[str], Body(embed=True)]) -> Response:
        return JSONResponse([markdown.tree(text) for text in texts])

    for module in pkgutil.iter_modules(pages.__path__):
        page = importlib.import_module(f"{pages.__name__}.{module.name}")
        if hasattr(page, "routes"):
            prefix = DASHBOARD_API + module.name
            router.include_router(page.routes(service), prefix=prefix, dependencies=[Depends(as_api_errors)])

    linking = asyncio.create_task(NEW_LINK.serve(service.log, new_link))
    try:
        yield router
    finally:
        await stop(linking)
