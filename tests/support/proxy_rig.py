"""The workbench's proxy in a real home, with a DNS, a task and a workbench that the test controls."""

import asyncio
import json
import os
import socket
from base64 import b64encode
from contextlib import asynccontextmanager
from ipaddress import ip_address

from clawbus_common.bus.cancellation import stop
from clawbus_common.config import loading
from clawbus_common.config.live import LiveConfig
from clawbus_common.home.command_folder import CommandFolder
from clawbus_common.home.paths import Home
from clawbus_runner.proxy import registries
from clawbus_runner.proxy.gate import Gate
from clawbus_runner.proxy.paths import proxy_socket
from clawbus_runner.proxy.serving import serve_proxy
from clawbus_runner.proxy.tickets import Task, Ticket, credentials
from clawbus_runner.sandbox.processes import session_folder
from tests.support.harness import until

TASK = Task("agent:main:main", "cause")


class Rig:
    def __init__(self, root):
        self.home, self.owner = Home(root / "home"), root / "owner"
        self.command = CommandFolder(session_folder(self.home, TASK.session_key) / "command")
        for folder in (self.command.folder, self.owner):
            folder.mkdir(parents=True)
        self.task_grants, self.running, self.looked_up, self.own_ports = (), True, [], {}
        self.live = None
        self.configure()

    def configure(self, variables=None, fetch=None, grants=()):
        self.home.env_file.write_text(
            "".join(f"{name}='{value}'\n" for name, value in (variables or {}).items())
        )
        tools = {"web": {"fetch": fetch or {}}, "exec": {"grants": grants}}
        self.home.config_file.write_text(
            json.dumps({"agents": {"defaults": {"model": "a/b"}}, "tools": tools})
        )
        self.live = self.live or LiveConfig(self.home)
        assert self.live.current and not self.live.problem

    def write(self, path, text):
        """Writes one of the owner's files."""
        (file := self.owner / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")

    @asynccontextmanager
    async def serving(self):
        async def task_grants(_):
            return self.task_grants

        async def is_running(_):
            return self.running

        async def dial(_, __, port):
            return (
                socket.create_connection(("127.0.0.1", self.own_ports[port]))
                if port in self.own_ports
                else None
            )

        async def resolve(name):
            self.looked_up.append(name)
            return [ip_address("127.0.0.1")]

        serving = asyncio.create_task(serve_proxy(Gate(self.live, task_grants, is_running, dial, resolve)))
        try:
            await until(proxy_socket(self.home).exists)
            yield serving
        finally:
            await stop(serving)

    async def connect(self):
        path = proxy_socket(self.home)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            return await asyncio.open_unix_connection(f"/proc/self/fd/{folder}/{path.name}")
        finally:
            os.close(folder)

    def head(self, line, *hosts, login=None, headers="Host: any\r\n"):
        login = credentials(Ticket("main", TASK, "command", hosts), self.home) if login is None else login
        headers += f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}\r\n"
        return f"{line} HTTP/1.1\r\n{headers}\r\n".encode()

    async def send(self, data):
        reader, writer = await self.connect()
        writer.write(data)
        answer = await reader.read()
        writer.close()
        return answer.decode(errors="replace")

    async def get(self, url, *hosts, **options):
        return await self.send(self.head(f"GET {url}", *hosts, **options))

    async def tunnel(self, target, *hosts):
        """Sends a request right behind the CONNECT."""
        request = b"GET / HTTP/1.1\r\nHost: inside\r\nConnection: close\r\n\r\n"
        return await self.send(self.head(f"CONNECT {target}", *hosts) + request)


def use_only_own_settings(monkeypatch, owner):
    """Keeps this machine's own mirrors and proxy out of a test."""
    monkeypatch.setattr(loading, "STARTING_ENVIRONMENT", {"HOME": str(owner), "PATH": os.environ["PATH"]})
    monkeypatch.setenv("HOME", str(owner))
    files = registries.config_files
    monkeypatch.setattr(
        registries,
        "config_files",
        lambda *given: [file for file in files(*given) if file.is_relative_to(owner)],
    )
