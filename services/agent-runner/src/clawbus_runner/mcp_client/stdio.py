"""Runs a server as a child process. The SDK's own transport takes quadratic time over a long line."""

import asyncio
import os
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ObjectReceiveStream, ObjectSendStream, Process
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_runner.mcp_client.frames import LINE_END, frames
from clawbus_runner.mcp_client.hiding import launcher_for
from clawbus_runner.mcp_client.messages import MessageFilter, Streams

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# On top of the SDK's own few, such as PATH and HOME.
INHERITED = ("LANG", "TZ", "TMPDIR", "SSL_CERT_FILE", *PROXIES, *(name.lower() for name in PROXIES))
KEPT_STDERR_BYTES = 4096
SECONDS_TO_END = 4
CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

# The server's stderr is a socket whose other end only this process holds. However this process dies, the
# kernel closes that end, the `read` returns, and the server's whole process group is ended.
EXIT_WITH_PARENT = """
(trap '' TERM; read -r _ <&2; sleep 1; kill -s TERM -- -$$; sleep 2; kill -s KILL -- -$$) >/dev/null &
exec "$@"
"""


class StdioTransport:
    """Starts a server's program, and exchanges lines of JSON with it."""

    def __init__(self, settings: McpServer, config: LiveConfig) -> None:
        self._settings = settings
        self._config = config
        self._environment = config.environment
        self._home = config.home
        self._stderr = b""
        self.messages = MessageFilter()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        """Runs the program for the length of the block, and yields the streams that the SDK's client takes."""
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with ours, theirs:
            loop = asyncio.get_running_loop()
            loop.add_reader(ours.fileno(), self._keep_stderr, ours)
            try:
                process = await self._start(theirs)
                try:
                    async with self._talking_to(process) as streams:
                        yield streams
                finally:
                    ours.shutdown(socket.SHUT_WR)
                    with anyio.move_on_after(SECONDS_TO_END, shield=True), suppress(*CLOSED):
                        await process.aclose()
            finally:
                loop.remove_reader(ours.fileno())
                self._keep_stderr(ours)

    def explain(self, error: Exception) -> str:
        """Words why the connection ended, with the program's last lines of stderr."""
        lines = self._stderr.decode(errors="replace").strip().splitlines()
        if not lines:
            return str(error)
        return tr("{problem} Its last output: {output}", problem=error, output=" | ".join(lines[-8:]))

    def _keep_stderr(self, source: socket.socket) -> None:
        with suppress(OSError):
            self._stderr = (self._stderr + source.recv(65536))[-KEPT_STDERR_BYTES:]

    @asynccontextmanager
    async def _talking_to(self, process: Process) -> AsyncIterator[Streams]:
        assert process.stdin and process.stdout
        arrived, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()
        with arrived, incoming, outgoing, leaving:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._receive, process.stdout, arrived)
                tasks.start_soon(self._send, leaving, process.stdin, arrived)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    async def _receive(self, stdout: ByteReceiveStream, arrived: ObjectSendStream[SessionMessage]) -> None:
        with suppress(*CLOSED):
            async for frame in frames(stdout, LINE_END):
                with suppress(ValueError):  # Some print a banner.
                    line = await self.messages.for_sdk(frame)
                    await arrived.send(
                        SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
                    )
        await arrived.aclose()

    async def _send(
        self,
        leaving: ObjectReceiveStream[SessionMessage],
        stdin: ByteSendStream,
        arrived: ObjectSendStream[SessionMessage],
    ) -> None:
        try:
            async for each in leaving:
                await stdin.send(
                    f"{each.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode()
                )
        except CLOSED:
            await arrived.aclose()  # No answer will come.

    async def _start(self, stderr: socket.socket) -> Process:
        settings = self._settings
        variables = {name: self._environment[name] for name in INHERITED if name in self._environment}
        variables |= settings.env
        folder = self._folder()
        command = os.path.expanduser(settings.command or "")  # noqa: PTH111 (a Path would drop "./")
        if not shutil.which(folder / command if "/" in command else command, path=variables.get("PATH")):
            raise ClawbusError(
                tr(
                    "There is no program {command}. Install it or give its full path; "
                    "its arguments go in `args`.",
                    command=repr(command),
                )
            )
        variables = get_default_environment() | variables
        launcher, needed = (
            await asyncio.to_thread(launcher_for, self._config, variables) if settings.confined else ([], {})
        )
        return await anyio.open_process(
            [*launcher, "/bin/sh", "-c", EXIT_WITH_PARENT, "mcp-server", command, *settings.args],
            stderr=stderr.fileno(),
            env=variables | needed,
            cwd=folder,
            start_new_session=True,
        )

    def _folder(self) -> Path:
        if named := self._settings.cwd or self._settings.working_directory:
            if not (folder := self._home.resolve(named)).is_dir():
                raise ClawbusError(tr("Its cwd, {folder}, is not a folder.", folder=folder))
            return folder
        # Not the home itself: many programs load any .env that they find beside them.
        folder = self._home.root / "mcp"
        folder.mkdir(exist_ok=True)
        return folder
