"""Runs `clawbus` in a home of its own, and reaches it as users do: by commands, HTTP and the config file."""

import asyncio
import inspect
import itertools
import json
import os
import random
import re
import signal
import socket
import ssl
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from clawbus.chat.conversation import Conversation
from clawbus.history.replay import replay_all
from clawbus_common.bus.connection import open_log
from clawbus_common.config.live import LiveConfig
from clawbus_common.home.paths import Home
from tests.fakes.provider import API_KEY, FakeProvider, Reply
from tests.support.bare_broker import stored_log
from tests.support.forks import ForkedProcess, ForkServer
from tests.support.nats_servers import find_server
from tests.support.pipes import standard_pipes

TOKEN = "gateway-token-0123456789"
CLAWBUS = str(Path(sys.executable).with_name("clawbus"))
SERVICES = ("router", "agent-runner", "memory", "channel-telegram", "terminal-bridge")
AGENT_NUMBERS = itertools.count(1)
NOT_INHERITED = re.compile(r"_API_KEY$|^CLAWBUS_|^OTEL_|^TELEGRAM_|_proxy$", re.IGNORECASE)
ENVIRONMENT = {name: value for name, value in os.environ.items() if not NOT_INHERITED.search(name)}
"""As it was before any test, since product code that a test calls in this process may add to it."""
FORK_SERVER = ForkServer(ENVIRONMENT)


def ports_of_this_worker():
    """Below those that the kernel hands out, so that nobody takes one before its server has started."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(20_000 + worker, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    # Shuffled, since another run may be under way.
    return itertools.cycle(random.sample(ports, len(ports)))


PORTS = ports_of_this_worker()


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(PORTS))) as probe:
            return probe.getsockname()[1]


async def until(condition, timeout=90):
    """Waits for a condition, which may be async, and returns its value. The timeout only ends a hung test."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await asyncio.sleep(0.02)


def kill_with_children(*processes):
    """kill -9 for these processes and their descendants, all found before any is killed."""
    victims = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            # asyncio's own `kill` polls first, and could take the exit status from the loop that waits for it.
            victims += [process if isinstance(process, ForkedProcess) else parent]
            victims += parent.children(recursive=True)
    for victim in victims:
        with suppress(psutil.NoSuchProcess):
            victim.kill()


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


@dataclass
class Finished:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


class Clawbus:
    """One home, with its config, its fake provider and the processes that run in it."""

    forks = False
    """Whether commands are forked where they can be. The tests turn it on; benchmarks start the executable."""

    def __init__(self, root, provider):
        self.home = Home(root.resolve() / "home")
        self.home.root.mkdir(parents=True)
        self.workspace = self.home.root / "workspace"
        self.provider = provider
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = ENVIRONMENT | {"PATH": os.environ["PATH"], "CLAWBUS_HOME": str(self.home.root)}
        self.processes = []
        self.http = httpx.AsyncClient(
            base_url=self.url,
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=120,
            # Well before the server closes an idle connection, or a request could meet that.
            limits=httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=1),
            trust_env=False,
            # It speaks plain HTTP, and loading the certificates would slow every test.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )
        self.output_file = root / "output.log"
        self.configure()

    def configure(self, **sections):
        """Writes the base config with these sections merged in. A running gateway picks it up."""
        models = [{"id": name, "contextWindow": 128_000} for name in ("main", "spare")]
        fake = {
            "baseUrl": self.provider.url,
            "apiKey": API_KEY,
            "api": "openai-completions",
            "models": models,
        }
        base = {
            "gateway": {"port": self.port, "auth": {"token": TOKEN}},
            "models": {"providers": {"fake": fake}},
            "agents": {
                "defaults": {
                    "model": "fake/main",
                    "userTimezone": "Asia/Shanghai",
                    "memorySearch": {"provider": "none"},
                }
            },
        }
        draft = self.home.root / "draft.json"
        draft.write_text(json.dumps(merged(base, sections), ensure_ascii=False, indent=1))
        draft.replace(self.home.config_file)

    @property
    def output(self):
        """What all long-running processes have printed."""
        return self.output_file.read_text() if self.output_file.exists() else ""

    async def spawn(self, *command, patches=()):
        """Starts a program that prints to `output`. A `clawbus` command can call `patches` first."""
        with open(os.devnull, "rb") as nothing, self.output_file.open("ab") as output:  # noqa: PTH123
            return await self._start_process(command, (nothing, output, output), patches)

    async def _start_process(self, command, files, patches=()):
        streams = stdin, stdout, stderr = [file.fileno() for file in files]
        if patches or (self.forks and command[0] == CLAWBUS and FORK_SERVER.can_fork(self.env)):
            process = await FORK_SERVER.fork(command, self.env, streams, patches)
        else:
            process = await asyncio.create_subprocess_exec(
                *command, env=self.env, stdin=stdin, stdout=stdout, stderr=stderr
            )
        self.processes.append(process)
        return process

    async def start(self):
        """Starts `gateway run`, and waits until it serves."""
        self.gateway = await self.spawn(CLAWBUS, "gateway", "run")

        async def serving():
            assert self.gateway.returncode is None, self.output
            return await self.is_ready()

        await until(serving)
        return self

    async def start_broker(self):
        """A NATS server of the test's own, for services that run as separate processes."""
        assert (await self.run("init")).code == 0
        port, token = free_port(), self.home.bus_token_file.read_text()
        self.env["CLAWBUS_BUS_URL"] = f"nats://127.0.0.1:{port}"
        self.home.bus_url_file.write_text(self.env["CLAWBUS_BUS_URL"])
        arguments = ["-js", "-sd", str(self.home.log), "-a", "127.0.0.1", "-p", str(port), "--auth", token]
        return await self.spawn(find_server(), *arguments)

    async def start_service(self, name):
        """Starts one service, and waits until it is ready."""
        line = f"Ready: {name}."
        before = self.output.count(line)
        process = await self.spawn(CLAWBUS, "service", "run", name)
        await until(lambda: self.output.count(line) > before or process.returncode is not None)
        assert process.returncode is None, self.output
        return process

    async def is_ready(self):
        with suppress(httpx.TransportError):
            return (await self.http.get("/readyz")).status_code == 200
        return False

    async def kill(self):
        """kill -9 for everything that this home runs, the broker included."""
        kill_with_children(*(process for process in self.processes if process.returncode is None))
        for process in self.processes:
            await process.wait()
        self.processes.clear()

    async def stop(self):
        self.gateway.send_signal(signal.SIGTERM)
        return await self.gateway.wait()

    async def close(self):
        await self.kill()
        await self.http.aclose()

    async def run(self, *arguments, stdin=""):
        """Runs a `clawbus` command to its end."""
        async with standard_pipes(stdin.encode()) as (files, read_output):
            process = await self._start_process((CLAWBUS, *arguments), files)
            out, err = await read_output()
        return Finished(await process.wait(), out.decode(), err.decode())

    async def post(self, text, *, headers=None, **body):
        return await self.http.post(
            "/v1/responses", json={"model": "clawbus", "input": text, **body}, headers=headers
        )

    async def ask(self, text, **options):
        """The agent's answer over HTTP."""
        response = await self.post(text, **options)
        assert response.status_code == 200, response.text
        return response.json()["output"][0]["content"][0]["text"]

    async def use_tools(self, *calls, **options):
        """Has the model make these (name, arguments) calls in one step, and returns their results."""
        self.provider.play(Reply(calls=list(calls)))
        await self.ask("use the tools", **options)
        return self.provider.requests[-1].results

    def new_agent(self, *, config=None, **settings):
        """Makes a fresh agent the default one, so that a test has a workspace to itself, and returns that."""
        agent = {"id": f"agent{next(AGENT_NUMBERS)}", "default": True, **settings}
        self.configure(**merged({"agents": {"list": [{"id": "main"}, agent]}}, config or {}))
        return self.home.root / f"workspace-{agent['id']}"

    async def say_live(self, text, *, session, on_progress=lambda _: None):
        """The reply to a message sent as the interactive chat sends it."""
        async with self.log() as log:
            return await Conversation(LiveConfig(self.home), log, None, session).say(text, on_progress)

    def log(self):
        """A connection to the log, for `async with`."""
        return open_log(LiveConfig(self.home), "test", patience=30)

    async def records(self, subject=">"):
        async with self.log() as log:
            return [record async for record in log.read(subject)]

    async def events(self, event_type):
        return [record.event for record in await self.records() if record.event.type == event_type]

    async def assert_replays(self):
        result = await self.run("replay", "--all", "--strict")
        assert result.code == 0, result.out + result.err

    async def end_with_replay(self):
        """Kills what still runs, and checks what `replay --all --strict` does, without a gateway."""
        await self.kill()
        if (self.home.log / "jetstream").is_dir():
            async with stored_log(self.home.log) as log:
                faults = [
                    (r.key, fault) async for r in replay_all(log) if (fault := r.damage or r.difference)
                ]
            assert faults == []


@asynccontextmanager
async def home_with_provider(root):
    async with FakeProvider() as provider:
        clawbus = Clawbus(root, provider)
        try:
            yield clawbus
        finally:
            await clawbus.close()
