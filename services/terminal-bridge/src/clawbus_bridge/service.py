"""The terminal bridge: serves the one HTTP port."""

from contextlib import AsyncExitStack

from clawbus_bridge.app import build_app
from clawbus_bridge.dashboard.routes import dashboard_routes
from clawbus_bridge.devices.routes import device_routes
from clawbus_bridge.devices.wire import LARGEST_FRAME
from clawbus_bridge.hooks import hook_routes
from clawbus_bridge.http.server import listen, run_server
from clawbus_bridge.memory import memory_routes
from clawbus_bridge.openai_api.routes import openai_routes
from clawbus_bridge.tasks.routes import task_routes
from clawbus_common.runtime.service import Service


async def serve(service: Service) -> None:
    """Serves every kind of caller until it is cancelled."""
    routers = [openai_routes(service), memory_routes(service), hook_routes(service)]
    async with AsyncExitStack() as stack:
        # These also run background work, for as long as their routes are served.
        for routes in (task_routes, device_routes, dashboard_routes):
            routers.append(await stack.enter_async_context(routes(service)))
        listener = stack.enter_context(listen(service.config))
        await run_server(build_app(service, routers), listener, 2 * LARGEST_FRAME, service.ready.set)
