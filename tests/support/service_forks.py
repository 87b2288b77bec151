"""Starts real services by forking a warm parent, which spares each the seconds of imports."""

import asyncio
import gc
import json
import os
import pkgutil
import signal
import socket
import sys
from contextlib import asynccontextmanager, suppress
from importlib import import_module

import psutil

from tests.support.paths import ROOT

CUT_CONNECTIONS = signal.SIGUSR1


class Forks:
    def __init__(self, parent):
        self._parent = parent
        self._lock = asyncio.Lock()

    async def start(self, clawbus, service, *, patches=()):
        """`patches` name functions, as `module:function`, that the child calls first."""
        order = {
            "service": service,
            "env": clawbus.env,
            "output": str(clawbus.output_file),
            "patches": patches,
        }
        # A caller that is cancelled must not leave its answer to the next.
        return await asyncio.shield(self._ask(order))

    async def _ask(self, order):
        async with self._lock:
            self._parent.stdin.write(json.dumps(order).encode() + b"\n")
            return psutil.Process(int(await self._parent.stdout.readline()))


@asynccontextmanager
async def service_forks(*services):
    pipe = asyncio.subprocess.PIPE
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __name__, *services, stdin=pipe, stdout=pipe, cwd=ROOT
    )
    try:
        yield Forks(parent)
    finally:
        kill_with_children(psutil.Process(parent.pid))
        await parent.wait()


def kill_with_children(process):
    with suppress(psutil.NoSuchProcess):
        for victim in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                victim.kill()


def _cut_connections(*_):
    """Both ends see what they would if the network had reset them."""
    for connection in psutil.Process().net_connections("tcp"):
        if connection.raddr:
            with suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as end:
                end.shutdown(socket.SHUT_RDWR)


def _warm_up(services):
    gc.disable()
    from clawbus.host.supervisor import SERVICES

    for service in services:
        import_module(SERVICES[service])
    if "agent-runner" in services:
        from clawbus_runner.models.litellm_setup import import_litellm, rehearse

        asyncio.run(rehearse(import_litellm()))
    if "channel-telegram" in services:
        import_module("clawbus_telegram.api.bot_api")
    gc.freeze()
    gc.enable()


def _fork_on_request():
    from clawbus.main import main

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(CUT_CONNECTIONS, _cut_connections)
    for order in map(json.loads, sys.stdin):
        if pid := os.fork():
            print(pid, flush=True)
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        output = os.open(order["output"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output, stream.fileno())
        os.environ.clear()
        os.environ.update(order["env"])
        for patch in order["patches"]:
            pkgutil.resolve_name(patch)()
        sys.argv = ["clawbus", "service", "run", order["service"]]
        return main()
    return None


if __name__ == "__main__":
    _warm_up(sys.argv[1:])
    _fork_on_request()
