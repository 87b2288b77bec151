"""One connection to one server, through the SDK. Importing that is slow, so `server` does it in a thread."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version

import anyio
import mcp.types
from mcp import Client, MCPError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.errors import ClawbusError
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr
from clawbus_runner.mcp_client.errors import SessionExpired
from clawbus_runner.mcp_client.http import HttpTransport
from clawbus_runner.mcp_client.listing import ListedTool, usable
from clawbus_runner.mcp_client.messages import Streams
from clawbus_runner.mcp_client.results import output_of
from clawbus_runner.mcp_client.stdio import StdioTransport
from clawbus_runner.tools.tool import Output, ToolError

# Listing again finds both the changes that a server does not announce and a server that has hung.
RELIST_SECONDS = 60
MOST_PAGES = 100

# The SDK logs a traceback for each stray line that a server prints, and we report failures ourselves.
for name in ("mcp.client", "mcp.shared", "client"):
    logging.getLogger(name).setLevel(logging.CRITICAL)


class McpConnection:
    """Connects to a server once, follows its list of tools, and calls them."""

    def __init__(
        self, settings: McpServer, config: LiveConfig, on_tools: Callable[[list[ListedTool], list[str]], None]
    ) -> None:
        """Prepares a connection.

        `on_tools` gets the usable tools and the others' faults, at first and on each change.
        """
        self._settings = settings
        self._config = config
        self._on_tools = on_tools
        self._client: Client | None = None
        self._calls = 0
        self._relist = asyncio.Event()
        self._lost: str | None = None

    async def run(self) -> str:
        """Holds the connection for as long as it works, and returns why it ended."""
        settings, environment = self._settings, self._config.environment
        if settings.command:
            return await self._run_over(StdioTransport(settings, self._config))
        named = settings.transport or settings.type
        remote = HttpTransport(settings, environment, sse=named == "sse")
        cause = await self._run_over(remote)
        if not named and not self._client and remote.status in (400, 404, 405):
            older = await self._run_over(HttpTransport(settings, environment, sse=True))
            return older if self._client else cause
        return cause

    async def call(self, tool: str, arguments: Json) -> Output:
        """Calls a tool. Raises `ToolError`."""
        assert self._client
        seconds = self._settings.request_timeout_ms / 1000
        self._calls += 1
        try:
            async with asyncio.timeout(seconds):
                return output_of(await self._client.call_tool(tool, arguments))
        except TimeoutError:
            self._relist.set()
            raise ToolError(
                f"The MCP server gave no answer in {seconds:g} s (requestTimeoutMs). "
                "The call may still take effect."
            ) from None
        except MCPError as error:
            if error.message == "Session terminated":
                self._mark_lost(tr("It has ended the session."))
                raise SessionExpired from None
            self._relist.set()
            if error.code == mcp.types.CONNECTION_CLOSED and "closed" in error.message.lower():
                raise ToolError(
                    "The MCP server went away during the call, whose outcome is unknown."
                ) from None
            details = "" if error.data is None else f" {json.dumps(error.data, ensure_ascii=False)}"
            raise ToolError(f"The MCP server said: {error.message}{details}") from None
        except (RuntimeError, ValueError) as error:
            raise ToolError(f"The MCP server's answer is not valid: {str(error)[:500]}") from None
        finally:
            self._calls -= 1

    async def _run_over(self, transport: StdioTransport | HttpTransport) -> str:
        self._lost = None
        client = Client(
            self._watched(transport),
            client_info=mcp.types.Implementation(name="clawbus", version=version("clawbus")),
            message_handler=self._on_message,
            cache=None,
        )
        seconds = self._settings.connection_timeout_ms / 1000
        try:
            async with asyncio.timeout(seconds) as connecting, client:
                tools = await _list(client)
                connecting.reschedule(None)
                self._client = client
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._listen, client)
                    await self._follow(client, tools)
                    tasks.cancel_scope.cancel()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, TimeoutError):
                error = ClawbusError(
                    tr(
                        "It gave no answer in {seconds} s (connectionTimeoutMs).",
                        seconds=format(seconds, "g"),
                    )
                )
            elif isinstance(error, MCPError):
                error = ClawbusError(f"{error.message[:300].rstrip('.')}.")
            return transport.explain(error) or type(error).__name__
        return transport.explain(ClawbusError(self._lost))

    async def _listen(self, client: Client) -> None:
        """Subscribes to changes of the tools, which from protocol 2026-07-28 on a server announces only if asked."""
        offered = client.server_capabilities.tools
        if offered and offered.list_changed:
            with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
                async with client.listen(tools_list_changed=True) as changes:
                    # One may have come since the first listing.
                    self._relist.set()
                    async for _ in changes:
                        self._relist.set()

    async def _follow(self, client: Client, tools: list[mcp.types.Tool]) -> None:
        """Reports the tools whenever they change, and returns once the connection is lost."""
        known = None
        while True:
            if tools != known:
                known = tools
                self._on_tools(*await asyncio.to_thread(usable, tools, self._settings.tool_filter))
            with suppress(TimeoutError):
                async with asyncio.timeout(RELIST_SECONDS):
                    await self._relist.wait()
            self._relist.clear()
            if self._lost:
                return
            try:
                async with asyncio.timeout(self._settings.connection_timeout_ms / 1000):
                    tools = await _list(client)
            except TimeoutError:
                # A server that does one thing at a time is busy, not hung.
                if not self._calls:
                    raise

    @asynccontextmanager
    async def _watched(self, transport: StdioTransport | HttpTransport) -> AsyncIterator[Streams]:
        """Relays the server's messages to the SDK, to notice when they end. The SDK tells only a waiting call."""
        async with transport.open() as (incoming, outgoing), anyio.create_task_group() as tasks:
            forward, forwarded = anyio.create_memory_object_stream[object]()

            async def relay() -> None:
                with forward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in incoming:
                        await forward.send(transport.messages.for_client(message))
                self._mark_lost(tr("It has stopped."))

            tasks.start_soon(relay)
            with forwarded:
                yield forwarded, outgoing
            tasks.cancel_scope.cancel()

    def _mark_lost(self, cause: str) -> None:
        self._lost = self._lost or cause
        self._relist.set()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, mcp.types.ToolListChangedNotification):
            self._relist.set()


async def _list(client: Client) -> list[mcp.types.Tool]:
    tools: list[mcp.types.Tool] = []
    cursor = None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ClawbusError(tr("Its list of tools has more than {count} pages.", count=MOST_PAGES))
