"""The `/mcp` route, and the background work for tasks: delivering them, and taking calls from other places."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module

from fastapi import APIRouter
from starlette.types import ASGIApp, Receive, Scope, Send

from clawbus_bridge.tasks.calls import CALL
from clawbus_bridge.tasks.delivery import deliver
from clawbus_bridge.tasks.handlers import TaskHandlers
from clawbus_common.bus.cancellation import stop
from clawbus_common.bus.consumer import Consumer
from clawbus_common.config.sections.terminals import AccessPoint
from clawbus_common.events import subjects
from clawbus_common.runtime.service import Service

logger = logging.getLogger(__name__)

MOST_OPEN_TASKS = 1000
CONFIG_SECONDS = 1
RESTART_SECONDS = 2


@asynccontextmanager
async def task_routes(service: Service) -> AsyncIterator[APIRouter]:
    """Yields the routes, and runs the background work meanwhile."""
    handlers = TaskHandlers(service)
    endpoint = McpEndpoint(handlers)
    consumer = Consumer(
        service.log, "tasks", subjects.ALL_TASKS, partial(deliver, service), at_once=MOST_OPEN_TASKS
    )
    router = APIRouter()
    for path in ("/mcp", "/mcp/"):
        router.add_route(path, endpoint, methods=["POST"])  # type: ignore[arg-type]
    loops: list[Callable[[], Awaitable[None]]] = [
        consumer.run,
        endpoint.run,
        partial(CALL.serve, service.log, handlers.answer),
        partial(_dial_access_points, service, handlers),
    ]
    # Not a task group, which would wrap the port's own errors.
    running = [asyncio.create_task(_keep_running(work)) for work in loops]
    try:
        yield router
    finally:
        await stop(*running)


class McpEndpoint:
    """The ASGI application of `/mcp`. It loads the SDK when the first request comes."""

    def __init__(self, handlers: TaskHandlers) -> None:
        self._handlers = handlers
        self._requested = asyncio.Event()
        self._app: asyncio.Future[ASGIApp] = asyncio.Future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._requested.set()
        app = await asyncio.shield(self._app)
        await app(scope, receive, send)

    async def run(self) -> None:
        await self._requested.wait()
        await _load_sdk()
        from clawbus_bridge.tasks.over_http import session_manager

        manager = session_manager(self._handlers.answer)
        async with manager.run():
            self._app.set_result(manager.handle_request)
            try:
                await asyncio.Future()
            finally:
                self._app = asyncio.Future()


async def _dial_access_points(service: Service, handlers: TaskHandlers) -> None:
    """Keeps a connection to each access point in the config, as that changes."""
    links: dict[AccessPoint, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            configured = set(service.config.current.terminals.xiaozhi.access_points)
            for point in links.keys() - configured:
                links.pop(point).cancel()
            for point in configured - links.keys():
                await _load_sdk()
                from clawbus_bridge.tasks.access_point import AccessPointClient

                links[point] = tasks.create_task(_keep_running(AccessPointClient(point, handlers.answer).run))
            await asyncio.sleep(CONFIG_SECONDS)


async def _load_sdk() -> None:
    # By the module that a runner in this process enters through, or the two threads could lock each other out.
    await asyncio.to_thread(import_module, "mcp.types")


async def _keep_running(work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except Exception:
            logger.exception("A part of the task service failed; starting it again in %d s.", RESTART_SECONDS)
        await asyncio.sleep(RESTART_SECONDS)
