"""Starts `clawbus` commands by forking a process that has done their imports, which saves up to seconds each.

A fork is a real process, with the arguments, environment, folder and standard streams that it is given. It
differs from the executable only in what happens before `main`, so it is refused for an environment that could
change an import. The other end is `fork_server.py`.
"""

import asyncio
import atexit
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.fork_server import READY, SAVE_AND_DIE, measuring
from tests.support.paths import ROOT

SAVING_SECONDS = 3
FORK_EVENT = "tests.fork"
"""The audit event of each fork."""
READ_AFTER_IMPORT = re.compile(
    r"CLAWBUS_.*|.*_API_KEY|OTEL_EXPORTER_.*|PATH|(?i:.*_proxy)"
    # The tests' own configs name these.
    r"|MODEL|GATEWAY_PORT|PROVIDER_URL|TELEGRAM_URL|BOT_TOKEN"
)
"""The variables in which a fork may differ from the server."""


class ForkServer:
    """Starts with the first fork, and ends with this process."""

    def __init__(self, environment):
        self._environment = environment
        self._starting = None

    def can_fork(self, environment):
        """Whether imports would have come out the same in this environment."""
        differing = {name for name, _ in environment.items() ^ self._environment.items()}
        return all(map(READ_AFTER_IMPORT.fullmatch, differing))

    async def fork(self, command, environment, streams, patches=()):
        """Runs a command on three file descriptors. It first calls `patches`, given as `module:function`."""
        sys.audit(FORK_EVENT, command)
        self._starting = self._starting or asyncio.create_task(asyncio.to_thread(self._start))
        control = await asyncio.shield(self._starting)
        request = {
            "argv": list(map(os.fspath, command)),
            "env": {name: os.fspath(value) for name, value in environment.items()},
            "cwd": str(Path.cwd()),
            "patches": patches,
        }
        # Nothing from here on awaits, so a cancelled caller cannot leave a process that nobody knows.
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(control, [b"."], [theirs.fileno(), *streams])
        ours.sendall(json.dumps(request).encode() + b"\n")
        with ours.makefile("rb", buffering=0) as replies:
            return ForkedProcess(int(replies.readline()), ours)

    def _start(self):
        control, theirs = socket.socketpair()
        with theirs:
            server = subprocess.Popen(
                [sys.executable, "-m", "tests.support.fork_server"],
                cwd=ROOT,
                env=self._environment,
                stdin=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        atexit.register(server.communicate)
        atexit.register(control.close)
        said = ""
        while (line := server.stdout.readline()) != READY:
            assert line, f"The fork server ended:\n{said}"
            said += line
        return control


class ForkedProcess:
    """The part of `asyncio.subprocess.Process` that tests use."""

    def __init__(self, pid, replies):
        self.pid = pid
        self.returncode = None
        self._ending = asyncio.create_task(self._read_status(replies))

    async def _read_status(self, replies):
        with replies:
            replies.setblocking(False)
            self.returncode = int(await asyncio.get_running_loop().sock_recv(replies, 16))
        return self.returncode

    async def wait(self):
        return await asyncio.shield(self._ending)

    def send_signal(self, number):
        if self.returncode is not None:
            raise ProcessLookupError(self.pid)
        if number == signal.SIGKILL and measuring():
            self._save_coverage()
        # Its status may be on the way.
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def _save_coverage(self):
        """A process that is frozen or stuck cannot, and is killed without."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if process.status() != psutil.STATUS_STOPPED:
                process.send_signal(SAVE_AND_DIE)
                process.wait(SAVING_SECONDS)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
