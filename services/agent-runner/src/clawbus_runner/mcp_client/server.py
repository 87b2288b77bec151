"""Keeps one server connected, trying again after each failure."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from importlib import import_module
from typing import TYPE_CHECKING

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr
from clawbus_runner.mcp_client.errors import SessionExpired
from clawbus_runner.tools.tool import Output, ToolError

if TYPE_CHECKING:
    from clawbus_runner.mcp_client.connection import McpConnection
    from clawbus_runner.mcp_client.listing import ListedTool

logger = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 5.0
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60.0
LONGEST_PROBLEM = 1000


class SupervisedServer:
    """One configured server, with its current tools and problem. Creating it starts the task that connects."""

    def __init__(
        self,
        name: str,
        settings: McpServer,
        config: LiveConfig,
        on_change: Callable[[], None],
        earlier: asyncio.Task[None] | None,
    ) -> None:
        self.name = name
        self.settings = settings
        self.tools: list[ListedTool] = []
        self.problem: str | None = tr("It is still starting.")
        self._config = config
        self._on_change = on_change
        self._connection: McpConnection | None = None
        self._connected = asyncio.Event()
        self._tried = asyncio.Event()
        self._first_wait_ends = time.monotonic() + FIRST_WAIT_SECONDS
        # It outlives the turn that happened to start it, so it takes none of that turn's context.
        self.task: asyncio.Task[None] = asyncio.create_task(self._keep_connected(earlier), context=Context())

    @property
    def is_connected(self) -> bool:
        return self._connected.is_set()

    async def first_try(self) -> None:
        """Waits for the first connection to work or fail, but only in the server's first seconds."""
        if not self._tried.is_set() and (left := self._first_wait_ends - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._tried.wait()

    async def call(self, tool: str, arguments: Json) -> Output:
        """Calls a tool, and once more after reconnecting if the server had ended the session. Raises `ToolError`."""
        try:
            return await self._current().call(tool, arguments)
        except SessionExpired:
            self._connected.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_WAIT_SECONDS):
                await self._connected.wait()
        return await self._current().call(tool, arguments)

    def stop(self) -> None:
        self._connected.clear()
        self.problem = tr("Its settings have changed.")
        self.task.cancel()

    def _current(self) -> "McpConnection":
        if not (self._connection and self.is_connected):
            raise ToolError(f"The MCP server {self.name!r} is not connected. {self.problem or ''}".strip())
        return self._connection

    async def _keep_connected(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            # It may hold a port or a lock that its successor needs.
            await asyncio.wait([earlier])
        await asyncio.to_thread(import_module, "clawbus_runner.mcp_client.connection")
        from clawbus_runner.mcp_client.connection import McpConnection

        pause = FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            self._connection = McpConnection(self.settings, self._config, self._on_tools)
            cause = await self._connection.run()
            if self.task.cancelling():
                return  # A failure on the way out has taken the cancellation's place.
            if self.tools and time.monotonic() - began > LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            self._connected.clear()
            self._report([], cause)
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    def _on_tools(self, tools: list["ListedTool"], faults: list[str]) -> None:
        logger.info("The MCP server %r offers %d tools.", self.name, len(tools))
        self._connected.set()
        self._report(tools, " ".join(faults))

    def _report(self, tools: list["ListedTool"], problem: str) -> None:
        problem = self._config.redactor.text(problem)[:LONGEST_PROBLEM]
        if problem and problem != self.problem:
            logger.warning("The MCP server %r has a problem. %s", self.name, problem)
        self.tools, self.problem = tools, problem or None
        self._tried.set()
        self._on_change()
