"""A disk that fills under a running gateway."""

import asyncio
import os
import resource
import shutil
import subprocess
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.fakes.provider import echo
from tests.support.harness import CLAWBUS, until
from tests.support.telegram_channel import Channel

PRIVATE = ("unshare", "--user", "--map-root-user", "--mount", "sh", "-ec")
ON_A_SMALL_DISK = """
cp -a "$1" "$1.before"; mount -t tmpfs -o size=100m small "$1"; cp -a "$1.before/." "$1"
fallocate -l 97M "$1/filler"
exec "$2" gateway run
"""


class SmallDisk:
    """The home is a tmpfs that only the gateway sees. It starts with 3 MB free."""

    def __init__(self, clawbus):
        self.clawbus = clawbus

    async def start(self):
        root = self.clawbus.home.root
        self.clawbus.gateway = await self.clawbus.spawn(*PRIVATE, ON_A_SMALL_DISK, "sh", root, CLAWBUS)
        await until(lambda: is_up(self.clawbus))
        # The descriptor outlasts the gateway.
        self._descriptor = os.open(f"/proc/{self.clawbus.gateway.pid}/root{root}", os.O_RDONLY)
        self._home = Path(f"/proc/self/fd/{self._descriptor}")

    def fill(self):
        with (self._home / "filler").open("ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(2**20))

    def free(self):
        (self._home / "filler").unlink()

    def keep_log(self):
        log = self.clawbus.home.log
        shutil.copytree(self._home / log.relative_to(self.clawbus.home.root), log, dirs_exist_ok=True)
        os.close(self._descriptor)


class FailingWrites:
    """Where nothing may be mounted: the reserve exceeds any disk, and the kernel refuses the broker's writes."""

    def __init__(self, clawbus, channel):
        self.clawbus, self.channel = clawbus, channel

    async def start(self):
        self.channel.configure(config={"log": {"reserveMb": 10**12}})
        self.clawbus.gateway = await self.clawbus.spawn(CLAWBUS, "gateway", "run")
        await until(lambda: is_up(self.clawbus))

    def fill(self):
        self.channel.configure(config={"log": {"reserveMb": 10**12}})
        blocks = (self.clawbus.home.log / "jetstream").glob("*/streams/CLAWBUS/msgs/*.blk")
        self._limit_files(max(block.stat().st_size for block in blocks))

    def free(self):
        self._limit_files(resource.RLIM_INFINITY)
        self.channel.configure()

    def keep_log(self):
        pass

    def _limit_files(self, size):
        children = psutil.Process(self.clawbus.gateway.pid).children()
        (broker,) = (child for child in children if child.name() == "nats-server")
        broker.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def can_mount(folder):
    command = (*PRIVATE, 'mount -t tmpfs small "$1"', "sh", folder)
    return shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0


async def is_up(clawbus):
    assert clawbus.gateway.returncode is None, clawbus.output
    with suppress(httpx.TransportError):
        return (await clawbus.http.get("/readyz")).json()["waitingFor"] == ["disk space"]
    return False


async def test_a_disk_that_fills_in_mid_turn_loses_nothing(each_server, clawbus, telegram, tmp_path):
    channel, provider = Channel(clawbus, telegram), clawbus.provider
    disk = SmallDisk(clawbus) if can_mount(tmp_path) else FailingWrites(clawbus, channel)
    await disk.start()
    assert (await clawbus.post("too early")).status_code == 507
    disk.free()
    await until(clawbus.is_ready)
    # More than was free when the broker started.
    file = {"type": "input_file", "file_data": b64encode(os.urandom(4 * 2**20)).decode()}
    assert await clawbus.ask([{"role": "user", "content": [file]}])

    await until(lambda: "is @" in clawbus.output)
    is_full, answer = asyncio.Event(), "a long answer " * 1000

    async def answer_once_full(request):
        await is_full.wait()
        return answer if request.text == "in flight" else echo(request)

    provider.script = answer_once_full
    in_flight = asyncio.create_task(clawbus.ask("in flight", user="one"))
    await until(lambda: provider.requests[-1].text == "in flight")
    disk.fill()
    is_full.set()

    refused = await clawbus.post("refused", user="one")
    assert (refused.status_code, refused.json()["error"]["code"]) == (507, "disk_full")
    assert "disk space" in (await clawbus.http.get("/readyz")).json()["waitingFor"]
    channel.bot.say(42, "kept")
    await channel.bot.until(lambda: any("My disk is full" in sent.text for sent in channel.bot.statuses(42)))
    assert not (await asyncio.wait([in_flight], timeout=2))[0], "the answer cannot have been stored"

    disk.free()
    assert (await in_flight).strip() == answer.strip()
    await channel.bot.until(lambda: any(sent.text == "echo: kept" for sent in channel.bot.sent_to(42)))
    assert await clawbus.ask("afterwards", user="one") == "echo: afterwards"
    assert provider.requests[-1].said == ["in flight", "afterwards"]
    assert [request.text for request in provider.requests[1:]] == ["in flight", "kept", "afterwards"]
    assert await clawbus.stop() == 0
    disk.keep_log()
