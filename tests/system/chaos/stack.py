"""The processes of a run: one broker or three, and each service by itself, restarted as Compose would."""

import asyncio
import shutil
import signal
from collections import Counter
from contextlib import suppress

import nats

from clawbus.host.broker import server_config
from clawbus.host.nats_server.finding import find
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.events import subjects
from tests.support.harness import CLAWBUS, free_port, kill_with_children, until

BUS_TOKEN = "bus-token-0123456789"
FORMING_SECONDS = 30
ONE_MACHINE = {"router": 1, "agent-runner": 2, "memory": 1, "channel-telegram": 1, "terminal-bridge": 1}
CLUSTER = ONE_MACHINE | {"router": 2, "agent-runner": 3, "memory": 2, "channel-telegram": 2}


class Member:
    """A broker or service of the stack, run by one process after another."""

    def __init__(self, name, spawn):
        self.name = name
        self.process = None
        self.busy = asyncio.Lock()
        """Held by the fault that has it."""
        self._spawn = spawn

    async def start(self):
        self.process = await self._spawn()

    @property
    def is_alive(self):
        return self.process.returncode is None

    def send(self, number):
        with suppress(ProcessLookupError):
            self.process.send_signal(number)

    async def kill(self):
        self.send(signal.SIGKILL)
        await self.process.wait()


class Stack:
    def __init__(self, clawbus, *, cluster, patches):
        self.server = find()
        self.exits = Counter()
        """Processes that ended though no fault had killed them."""
        self._clawbus = clawbus
        ports = [(free_port(), free_port()) for _ in range(3 if cluster else 1)]
        self._urls = [f"nats://127.0.0.1:{port}" for port, _ in ports]
        self.bus = {"url": ",".join(self._urls), "token": BUS_TOKEN, "replicas": len(ports)}
        self.brokers = [self._broker(number, ports) for number in range(len(ports))]
        self.services = [
            self._service(name, patches if name == "agent-runner" else [])
            for name, count in (CLUSTER if cluster else ONE_MACHINE).items()
            for _ in range(count)
        ]

    def _service(self, name, patches):
        patches = ["tests.system.chaos.network:cut_on_signal", *patches]
        return Member(name, lambda: self._clawbus.spawn(CLAWBUS, "service", "run", name, patches=patches))

    def _broker(self, number, ports):
        name, (port, route_port) = f"broker{number}", ports[number]
        store = self._clawbus.home.root.with_name(name)
        settings = server_config(f"127.0.0.1:{port}", store, BUS_TOKEN)
        settings += f'server_name: {name}\nlog_file: "{store}.log"\n'
        if len(ports) > 1:
            routes = ", ".join(f'"nats://127.0.0.1:{each}"' for _, each in ports if each != route_port)
            settings += f'cluster {{ name: clawbus, listen: "127.0.0.1:{route_port}", routes: [{routes}] }}\n'
        file = store.with_suffix(".conf")
        file.write_text(settings)
        return Member(name, lambda: self._clawbus.spawn(self.server.program, "--config", file))

    def named(self, name):
        return [member for member in self.services if member.name == name]

    async def start(self):
        for broker in self.brokers:
            await broker.start()
        await self.form_cluster()
        for service in self.services:
            await service.start()

    async def form_cluster(self):
        """Brokers that start together can choose a leader that never counts one of them."""

        async def places_a_stream():
            with suppress(*BUS_ERRORS, OSError):
                async with await nats.connect(self._urls, token=BUS_TOKEN, allow_reconnect=False) as client:
                    jetstream = client.jetstream(timeout=3)
                    await jetstream.add_stream(name="PROBE", num_replicas=len(self.brokers))
                    return await jetstream.delete_stream("PROBE")
            await asyncio.sleep(0.3)
            return False

        while len(self.brokers) > 1:
            with suppress(TimeoutError):
                return await until(places_a_stream, timeout=FORMING_SECONDS)
            for broker in self.brokers:
                await broker.kill()
                shutil.rmtree(self._clawbus.home.root.with_name(broker.name))
            for broker in self.brokers:
                await broker.start()
        return None

    def is_ready(self):
        output = self._clawbus.output.replace("Another memory service", "Ready: memory.")
        return all(
            output.count(f"Ready: {each.name}.") >= len(self.named(each.name)) for each in self.services
        )

    async def supervise(self):
        while True:
            await asyncio.sleep(0.5)
            for member in (*self.brokers, *self.services):
                if not member.busy.locked() and not member.is_alive:
                    async with member.busy:
                        self.exits[member.name] += 1
                        await member.start()

    async def leader(self):
        """The broker that leads the log, once all the others are level with it."""

        async def ask():
            with suppress(*BUS_ERRORS, OSError):
                async with await nats.connect(self._urls, token=BUS_TOKEN, allow_reconnect=False) as client:
                    cluster = (await client.jetstream(timeout=1).stream_info(subjects.STREAM)).cluster
                    if all(replica.current for replica in cluster.replicas or ()):
                        return next((each for each in self.brokers if each.name == cluster.leader), None)
            return None

        while len(self.brokers) > 1:
            if leader := await ask():
                return leader
            await asyncio.sleep(0.5)
        return self.brokers[0]

    def stop_services(self):
        kill_with_children(*(each.process for each in self.services if each.process and each.is_alive))
