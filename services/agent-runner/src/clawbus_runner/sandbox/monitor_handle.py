"""The runner's hold on one command's monitor."""

import asyncio
import json
import os
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from clawbus_common.home.command_folder import CommandFolder
from clawbus_common.home.paths import Home
from clawbus_runner.sandbox import children
from clawbus_runner.sandbox.planning import Launch
from clawbus_runner.sandbox.workbench import client


class MonitorHandle:
    """A connection to a monitor. The command ends when that closes, however the runner dies."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    @classmethod
    async def start(cls, home: Home, launch: Launch, lock: int) -> Self:
        """Gets a monitor, and gives it the plan and the command's lock."""
        plan = launch.plan
        command = CommandFolder(Path(plan["folder"]))
        if plan["terminal"]:
            command.terminal_file.touch()
        if plan["daemons"] == "task":
            command.task_file.touch()
        connection = await asyncio.to_thread(_connect, home, launch)
        data = json.dumps(plan).encode()
        try:
            with ExitStack() as sent:
                git = _serve_git(launch.git_environment, sent) if launch.git_environment is not None else []
                socket.send_fds(connection, [b"%10d" % len(data)], [lock, *git])
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_sendall(connection, data)
        except BaseException:
            connection.close()
            raise
        return cls(connection)

    async def wait(self, seconds: float | None) -> bool:
        """Waits up to `seconds`, and says whether the command has ended."""
        try:
            async with asyncio.timeout(seconds):
                with suppress(ConnectionError):
                    await asyncio.get_running_loop().sock_recv(self._connection, 1)
        except TimeoutError:
            return False
        return True

    def release(self) -> None:
        """Lets the command outlive this call and this runner."""
        with suppress(OSError):
            self._connection.send(b"release")

    def stop(self) -> None:
        """Has the monitor end the command. `wait` tells when it has."""
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._connection.close()


def _connect(home: Home, launch: Launch) -> socket.socket:
    if (policy := launch.plan["policy"]) and sys.platform == "linux":
        return client.open_monitor(
            home, launch.agent_id, policy["isolation"], launch.request, hidden=launch.is_hidden
        )
    ours, theirs = socket.socketpair()
    with theirs:
        children.start("clawbus_runner.sandbox.monitor", stdin=theirs.fileno())
    return ours


def _serve_git(environment: dict[str, str], sent: ExitStack) -> list[int]:
    """Starts the server of git's credentials. Returns the socket to it, and the pipe that tells the passwords."""
    served, asking = map(sent.enter_context, socket.socketpair())
    learnt, passwords = os.pipe()
    for descriptor in (learnt, passwords):
        sent.callback(os.close, descriptor)
    module = "clawbus_runner.sandbox.git_access.git_credentials"
    children.start(module, stdin=served.fileno(), stdout=passwords, environment=environment)
    return [asking.fileno(), learnt]
