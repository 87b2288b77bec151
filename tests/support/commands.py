"""Calls `exec` and `process` as a runner does, in a real home but with no gateway."""

import json
import os
import shlex
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import OWNER, Address, Origin
from clawbus_common.home.files import Folders
from clawbus_common.home.paths import Home
from clawbus_runner.sandbox.processes import commands_of, discard, stop_all
from clawbus_runner.sandbox.workbench import client
from clawbus_runner.tools.builtin.exec import EXEC, PROCESS
from clawbus_runner.tools.tool import ToolContext
from tests.support.descendants import adopting_orphans, started_here

GATEWAY_TOKEN = "gateway-token-0123456789"
BUS_TOKEN = "bus-token-0123456789"
API_KEY = "sk-provider-0123456789"
SESSION = "agent:main:main"
REFUSALS = (
    *("Permission denied", "not permitted", "not supported", "cross-device", "not implemented", "ioctl"),
    *("No such file", "Read-only file system", "No such process", "Connection refused"),
)


class Shell:
    def __init__(self, root):
        self.root = root.resolve()
        self.home = Home(self.root / "家 home")
        self.workspace = self.home.root / "workspace"
        self.outside = self.root / "outside"
        for folder in (self.workspace, self.outside, self.home.run):
            folder.mkdir(parents=True, exist_ok=True)
        self.home.bus_token_file.write_text(BUS_TOKEN)
        self.variables = {"FAKE_API_KEY": API_KEY, "CLAWBUS_GATEWAY_TOKEN": GATEWAY_TOKEN}
        self.git_config = self.root / "gitconfig"
        self.variables |= {"GIT_CONFIG_GLOBAL": self.git_config, "GIT_CONFIG_NOSYSTEM": "1"}
        self.configure()

    def configure(self, agents=({"id": "main"},), **settings):
        """`settings` are those of `tools.exec`."""
        self.home.env_file.write_text(
            "".join(f"{name}='{value}'\n" for name, value in self.variables.items())
        )
        config = {"agents": {"defaults": {"model": "fake/main"}, "list": agents}, "tools": {"exec": settings}}
        self.home.config_file.write_text(json.dumps(config))

    def context(self, **changes):
        live = LiveConfig(self.home)
        context = ToolContext(
            config=live,
            agent=live.current.agents.default,
            audience=OWNER,
            session_key=SESSION,
            reply_to=Address(channel="http", chat="test"),
            folders=Folders(self.workspace),
            log=None,
            origin=Origin(cause="test", audience=OWNER),
            call_id="call",
        )
        return replace(context, **changes)

    def asks(self, command, *grants, **arguments):
        parsed = EXEC.arguments.model_validate({"command": command, **arguments})
        return EXEC.permission(parsed, self.context(grants=grants))

    async def run(self, command, *grants, context=None, **arguments):
        parsed = EXEC.arguments.model_validate({"command": command, **arguments})
        return await EXEC.run(parsed, context or self.context(grants=grants))

    async def approved(self, command, **arguments):
        """Runs a command that must ask, with what it asks for."""
        return await self.run(command, self.asks(command, **arguments).grant, **arguments)

    async def begin(self, command, **arguments):
        (job,) = (await self.run(command, background=True, **arguments)).began
        return job

    async def process(self, action, job=None, session=SESSION, **arguments):
        parsed = PROCESS.arguments.model_validate({"action": action, "sessionId": job, **arguments})
        return await PROCESS.run(parsed, self.context(session_key=session))

    async def finish(self, job):
        """All that polls show up to the end."""
        texts = []
        while not (polled := await self.process("poll", job)).ended:
            texts.append(polled.text)
        return "\n".join([*texts, polled.text])

    def working(self):
        return working_in(self.workspace)


def working_in(folder):
    """The live processes, of those that the tests have started, whose current folder this is."""
    found = []
    for process in started_here():
        with suppress(psutil.Error):
            if process.cwd() == str(folder):
                found.append(process)
    return sorted(found, key=lambda process: process.pid)


@pytest.fixture
async def shell(tmp_path):
    shell = Shell(tmp_path)
    with adopting_orphans():
        yield shell
    await stop_all(shell.home, SESSION)
    for job in commands_of(shell.home, SESSION):
        discard(job)
    client.detach()


def refused(output):
    """Whether a command failed as confinement makes one fail. In namespaces, what is outside is not there at all."""
    return output.failed and any(refusal in output.text for refusal in REFUSALS)


def python(code):
    """A command that runs Python, with `libc.syscall` and the usual modules at hand."""
    preamble = (
        "import ctypes, fcntl, os, resource, signal, socket, struct\n"
        "libc = ctypes.CDLL(None, use_errno=True)\n"
        "def check(result):\n"
        "    if result < 0: raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))\n"
    )
    return shlex.join([os.path.realpath(sys.executable), "-IS", "-c", preamble + code])


def script(path: Path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path
