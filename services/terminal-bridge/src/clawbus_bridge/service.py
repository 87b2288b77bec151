"""The terminal bridge: serves the one HTTP port."""

import asyncio
import errno
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

import uvicorn
from starlette.types import ASGIApp

from clawbus_bridge.dashboard.routes import door as dashboard
from clawbus_bridge.devices.routes import door as devices
from clawbus_bridge.devices.wire import LARGEST_FRAME
from clawbus_bridge.http.address import address
from clawbus_bridge.http.app import build_app
from clawbus_bridge.http.connections import Connection, allow_enough_sockets
from clawbus_bridge.openai_api.routes import door as openai_api
from clawbus_bridge.tasks.routes import door as tasks
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.service import Service

DOORS = (openai_api, tasks, devices, dashboard)


class Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process's owner, which runs other services too."""
        yield


async def serve(service: Service) -> None:
    async with AsyncExitStack() as stack:
        doors = [await stack.enter_async_context(door(service)) for door in DOORS]
        await _serve_port(service, build_app(service, doors))


async def _serve_port(service: Service, app: ASGIApp) -> None:
    options = uvicorn.Config(
        app,
        http=Connection,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="websockets-sansio",
        ws_max_size=2 * LARGEST_FRAME,
    )
    allow_enough_sockets()
    server = Server(options)
    with _listen(service.config) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        service.ready.set()
        try:
            await asyncio.shield(serving)
        finally:
            # A waiting caller loses nothing: its turn is in the log and goes on after the restart.
            server.should_exit = server.force_exit = True
            await serving
            for connection in list(server.server_state.connections):
                connection.transport.abort()


def _listen(config: LiveConfig) -> socket.socket:
    host, port = address(config)
    try:
        listener = socket.create_server((host, port), backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ClawbusError(
                f"Port {port} is already in use, perhaps by OpenClaw or another Clawbus. "
                f"Stop that program, or set gateway.port in {config.home.config_file}."
            ) from None
        raise ClawbusError(f"Cannot listen on {host}:{port}: {error.strerror}. Check gateway.port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
