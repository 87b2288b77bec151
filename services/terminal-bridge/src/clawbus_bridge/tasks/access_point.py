"""A xiaozhi access point: we dial out, and are the MCP server. Each frame is one JSON-RPC message."""

import asyncio
import logging
from typing import Any
from urllib.parse import urlsplit

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from clawbus_bridge.tasks.calls import OWNER, Caller
from clawbus_bridge.tasks.mcp_server import Answerer, build_server
from clawbus_common.config.sections.terminals import AccessPoint
from clawbus_common.errors import cause_of
from clawbus_common.events import subjects

logger = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
LOOPBACK = ("localhost", "127.0.0.1", "::1")

# The self-hosted relay keeps its callers while we reconnect, and they do not introduce themselves again.
HANDSHAKE = types.JSONRPCRequest(
    jsonrpc="2.0",
    id="clawbus-handshake",
    method="initialize",
    params={"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "", "version": ""}},
)


class AccessPointClient:
    """The connection to one access point."""

    def __init__(self, point: AccessPoint, answer: Answerer) -> None:
        self._url = point.url
        self._host = urlsplit(point.url).hostname
        name = f"xiaozhi:{subjects.token(point.url)}"
        caller = Caller(name=name, sender=point.person or OWNER, agent_id=point.agent_id)
        self._server: Server[Any] = build_server(answer, lambda _: caller)
        self._pause = FIRST_PAUSE_SECONDS

    async def run(self) -> None:
        """Connects and serves, and dials again after each failure, with a growing pause."""
        while True:
            cause = "it closed the connection"
            try:
                async with connect(self._url, proxy=None if self._host in LOOPBACK else True) as socket:
                    logger.info("Connected to the access point at %s.", self._host)
                    await self._serve(socket)
            except* (WebSocketException, OSError, ValueError) as errors:
                cause = cause_of(errors.exceptions[0])
            # The URL is the credential, and the far end may repeat it.
            for secret in (
                self._url,
                *(pair.partition("=")[2] for pair in urlsplit(self._url).query.split("&")),
            ):
                cause = cause.replace(secret, "…") if secret else cause
            logger.warning(
                "No access point at %s (%s). Dialling again in %d s.", self._host, cause, self._pause
            )
            await asyncio.sleep(self._pause)
            self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)

    async def _serve(self, socket: ClientConnection) -> None:
        to_server, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()

        async def send() -> None:
            async for each in from_server:
                if getattr(each.message, "id", None) != HANDSHAKE.id:
                    await socket.send(each.message.model_dump_json(by_alias=True, exclude_unset=True))

        with to_server, incoming, outgoing, from_server:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(
                    self._server.run, incoming, outgoing, self._server.create_initialization_options()
                )
                tasks.start_soon(send)
                await to_server.send(SessionMessage(HANDSHAKE))
                async for frame in socket:
                    try:
                        message = types.jsonrpc_message_adapter.validate_json(frame)
                    except ValidationError:
                        logger.warning(
                            "The access point at %s sent a frame that is not JSON-RPC.", self._host
                        )
                        continue
                    # Not on connecting: a wrong token is let in, and then thrown out.
                    self._pause = FIRST_PAUSE_SECONDS
                    await to_server.send(SessionMessage(message))
                tasks.cancel_scope.cancel()
