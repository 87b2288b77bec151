"""The memory service alone, in this process, on a real broker."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest

from clawbus_common.bus.connection import open_log
from clawbus_common.config.live import LiveConfig
from clawbus_common.home.paths import Home
from clawbus_common.runtime.service import connect
from clawbus_memory.service import serve
from tests.support.nats_servers import find_server

TOKEN = "a-token-for-the-test-broker"


@pytest.fixture
async def config(tmp_path):
    broker = await asyncio.create_subprocess_exec(
        *(find_server(), "-js", "-sd", tmp_path / "log", "-a", "127.0.0.1", "-p", "-1", "--auth", TOKEN),
        *("--ports_file_dir", tmp_path, "-l", tmp_path / "broker.log"),
    )
    try:
        ports = tmp_path / f"nats-server_{broker.pid}.ports"
        while not (ports.exists() and ports.read_text()):
            assert broker.returncode is None
            await asyncio.sleep(0.01)
        home = Home(tmp_path / "home")
        home.root.mkdir()
        bus = {"url": json.loads(ports.read_text())["nats"][0], "token": TOKEN}
        home.config_file.write_text(
            json.dumps({"bus": bus, "agents": {"defaults": {"model": "openai/never-called"}}})
        )
        yield LiveConfig(home)
    finally:
        broker.kill()
        await broker.wait()


@pytest.fixture
async def log(config):
    async with open_log(config, "test", patience=10) as log:
        yield log


@pytest.fixture
def memory(config):
    """`async with memory():` runs the service for the length of the block."""

    @asynccontextmanager
    async def running(*, wait=True):
        async with connect("memory", config) as service, asyncio.TaskGroup() as tasks:
            serving = tasks.create_task(serve(service))
            if wait:
                await service.ready.wait()
                await service.log.client.flush()
            try:
                yield service
            finally:
                serving.cancel()
                with suppress(asyncio.CancelledError):
                    await serving

    return running
