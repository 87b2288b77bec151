"""Runs uvicorn on the bridge's port, in the caller's event loop."""

import asyncio
import errno
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from clawbus_bridge.http.address import address
from clawbus_bridge.http.connections import LimitedConnection, allow_enough_sockets
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the process's owner, which runs other services too."""
        yield


async def run_server(
    app: ASGIApp, listener: socket.socket, largest_frame: int, started: Callable[[], None]
) -> None:
    """Serves until it is cancelled, and then drops every connection."""
    options = uvicorn.Config(
        app,
        http=LimitedConnection,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="websockets-sansio",
        ws_max_size=largest_frame,
    )
    allow_enough_sockets()
    server = _Server(options)
    serving = asyncio.create_task(server.serve([listener]))
    started()
    try:
        await asyncio.shield(serving)
    finally:
        # A waiting caller loses nothing: its turn is in the log and goes on after the restart.
        server.should_exit = server.force_exit = True
        await serving
        LimitedConnection.abort_all()


def listen(config: LiveConfig) -> socket.socket:
    """Opens the port, or says who has it."""
    host, port = address(config)
    try:
        listener = socket.create_server((host, port), backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ClawbusError(
                tr(
                    "Port {port} is already in use, perhaps by OpenClaw or another Clawbus. Stop that "
                    "program, or set gateway.port in {config_file}.",
                    port=port,
                    config_file=config.home.config_file,
                )
            ) from None
        raise ClawbusError(
            tr(
                "Cannot listen on {host}:{port}: {cause}. Check gateway.port.",
                host=host,
                port=port,
                cause=error.strerror,
            )
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
