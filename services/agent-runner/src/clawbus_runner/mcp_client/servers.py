"""The MCP servers of the config, as tools."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import Mcp
from clawbus_common.home import durable
from clawbus_runner.mcp_client import hiding
from clawbus_runner.mcp_client.names import tool_name
from clawbus_runner.mcp_client.server import SupervisedServer
from clawbus_runner.tools.tool import Arguments, Output, Tool, ToolContext

if TYPE_CHECKING:
    from clawbus_runner.mcp_client.listing import ListedTool


class AnyArguments(Arguments):
    """Accepts any arguments, since only the server knows their schema."""

    model_config = ConfigDict(extra="allow")


class McpServers:
    """Runs the servers that the config names, and follows changes to it."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._followed: Mcp | None = None
        self._view: object = None
        self._servers: dict[str, SupervisedServer] = {}
        self._stopping: dict[asyncio.Task[None], str] = {}
        self._tools: list[Tool[Any]] | None = None
        self._closed = False

    async def tools(self) -> list[Tool[Any]]:
        """Returns the tools of the connected servers, by server and name. The first call starts the servers."""
        self._follow_config()
        for server in list(self._servers.values()):
            await server.first_try()
        if self._tools is None:
            named: dict[str, Tool[Any]] = {}
            for _, server in sorted(self._servers.items()):
                for listed in server.tools:
                    name = tool_name(server.name, listed.name, named)
                    named[name] = _tool(name, server, listed)
            self._tools = list(named.values())
        return list(self._tools)

    def problems(self) -> dict[str, str]:
        """Returns, for each server that lacks some or all of its tools, why."""
        self._follow_config()
        return {name: server.problem for name, server in sorted(self._servers.items()) if server.problem}

    def is_any_disconnected(self) -> bool:
        """Says whether some server is not connected."""
        return not all(server.is_connected for server in self._servers.values())

    async def aclose(self) -> None:
        self._closed = True
        for name in list(self._servers):
            self._stop(name)
        if self._stopping:
            await asyncio.wait(self._stopping)

    def _follow_config(self) -> None:
        section = self._config.current.mcp
        wanted = {name: settings for name, settings in section.servers.items() if settings.enabled}
        confined = [name for name, settings in wanted.items() if settings.command and settings.confined]
        if confined and section is not self._followed:
            hiding.make_open_folders(self._config)
        view = hiding.view_of(self._config) if confined else None
        if (section is self._followed and view == self._view) or self._closed:
            return
        outdated = confined if view != self._view else []
        self._followed, self._view = section, view
        for name, server in list(self._servers.items()):
            if wanted.get(name) != server.settings or name in outdated:
                self._stop(name)
        for name in wanted.keys() - self._servers.keys():
            earlier = next((task for task, stopped in self._stopping.items() if stopped == name), None)
            self._servers[name] = SupervisedServer(name, wanted[name], self._config, self._changed, earlier)

    def _stop(self, name: str) -> None:
        server = self._servers.pop(name)
        server.stop()
        self._stopping[server.task] = name
        server.task.add_done_callback(self._stopping.pop)
        self._changed()

    def _changed(self) -> None:
        self._tools = None


def _tool(name: str, server: SupervisedServer, listed: "ListedTool") -> Tool[AnyArguments]:
    async def run(arguments: AnyArguments, context: ToolContext) -> Output:
        output = await server.call(listed.name, arguments.model_extra or {})
        if server.settings.command and not listed.read_only:
            # The result is logged next, and must not outlast the files that the program wrote.
            with suppress(OSError):
                await asyncio.to_thread(durable.sync_file_systems, [context.folders.workspace, Path.home()])
        return output

    return Tool(
        name,
        listed.description,
        AnyArguments,
        run,
        side_effects=not listed.read_only,
        available=lambda scope: scope.audience.kind in server.settings.audiences,
        parameters=listed.parameters,
        server=server.name,
    )
