"""The ways to reach a server. Each turns its own failures into causes that a person can act on."""

import asyncio
import os
import shutil
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from clawbus_common.config.mcp import McpServer
from clawbus_common.errors import ClawbusError
from clawbus_common.home import Home
from clawbus_runner.web.client import web_client, why_unreachable

Streams = tuple[Any, Any]

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# On top of the SDK's own few, such as PATH and HOME.
INHERITED = ("LANG", "TZ", "TMPDIR", "SSL_CERT_FILE", *PROXIES, *(name.lower() for name in PROXIES))
KEPT_STDERR_BYTES = 4096
LARGEST_EVENT = 32 * 1024 * 1024

# The server's stderr is a socket whose other end only this process holds. However this process dies, the
# kernel closes that end, the `read` returns, and the server's whole process group is ended.
TIED_TO_US = """
(trap '' TERM; read -r _ <&2; sleep 1; kill -s TERM -- -$$; sleep 2; kill -s KILL -- -$$) >/dev/null &
exec "$@"
"""


class Program:
    def __init__(self, settings: McpServer, environment: Mapping[str, str], home: Home) -> None:
        self._settings = settings
        self._environment = environment
        self._home = home
        self._stderr = b""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        parameters = self._parameters()
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with ours, theirs, theirs.makefile("w") as stderr:
            loop = asyncio.get_running_loop()
            loop.add_reader(ours.fileno(), self._keep_stderr, ours)
            try:
                async with stdio_client(parameters, errlog=stderr) as streams:
                    try:
                        yield streams
                    finally:
                        # A cancellation can cut the SDK's own shutdown short, which then waits for ever.
                        ours.shutdown(socket.SHUT_WR)
            finally:
                loop.remove_reader(ours.fileno())
                self._keep_stderr(ours)

    def explain(self, error: Exception) -> str:
        lines = self._stderr.decode(errors="replace").strip().splitlines()
        return f"{error}" + (f" Its last output: {' | '.join(lines[-8:])}" if lines else "")

    def _keep_stderr(self, source: socket.socket) -> None:
        with suppress(OSError):
            self._stderr = (self._stderr + source.recv(65536))[-KEPT_STDERR_BYTES:]

    def _parameters(self) -> StdioServerParameters:
        settings = self._settings
        variables = {name: self._environment[name] for name in INHERITED if name in self._environment}
        variables |= settings.env
        folder = self._folder()
        command = os.path.expanduser(settings.command or "")  # noqa: PTH111 (a Path would drop "./")
        if not shutil.which(folder / command if "/" in command else command, path=variables.get("PATH")):
            raise ClawbusError(
                f"There is no program {command!r}. Install it or give its full path; "
                "its arguments go in `args`."
            )
        return StdioServerParameters(
            command="/bin/sh",
            args=["-c", TIED_TO_US, "mcp-server", command, *settings.args],
            env=variables,
            cwd=folder,
            encoding_error_handler="replace",
        )

    def _folder(self) -> Path:
        if named := self._settings.cwd or self._settings.working_directory:
            if not (folder := self._home.resolve(named)).is_dir():
                raise ClawbusError(f"Its cwd, {folder}, is not a folder.")
            return folder
        # Not the home itself: many programs load any .env that they find beside them.
        folder = self._home.root / "mcp"
        folder.mkdir(exist_ok=True)
        return folder


class Remote:
    def __init__(self, settings: McpServer, environment: Mapping[str, str], *, sse: bool) -> None:
        self._settings = settings
        self._environment = environment
        self._url = settings.url or ""
        self._sse = sse
        self.status = 200
        """Of the latest answer that counts. The SDK's errors leave it out."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        if self._sse:
            async with sse_client(self._url, httpx_client_factory=self._client) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                self._url, http_client=client, max_sse_event_size=LARGEST_EVENT
            ) as streams,
        ):
            yield streams

    def explain(self, error: Exception) -> str:
        if self.status in (401, 403):
            oauth = " Clawbus cannot sign in with OAuth." if self._settings.auth else ""
            return (
                f"It refused the credentials (HTTP {self.status}).{oauth} Put a valid token in its `headers`."
            )
        if self.status >= 400:
            return f"It answered with HTTP {self.status}. Check its `url` and `transport`."
        if isinstance(error, httpx2.TransportError):
            return why_unreachable(error, httpx2.URL(self._url), self._environment)
        return str(error)

    def _client(
        self, headers: object = None, timeout: object = None, auth: object = None
    ) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            # A server may refuse streamable HTTP's optional GET and DELETE.
            if self._sse or response.request.method == "POST":
                self.status = response.status_code

        async def mark_lost_session(response: httpx2.Response) -> None:
            # The protocol gives this answer one meaning, which the SDK reports only if it finds no JSON in it.
            if response.status_code == 404 and "mcp-session-id" in response.request.headers:
                response.headers.pop("content-type", None)

        return web_client(
            self._environment,
            headers=self._settings.headers,
            timeout=httpx2.Timeout(10, read=None),
            event_hooks={"response": [note_status, mark_lost_session]},
        )
