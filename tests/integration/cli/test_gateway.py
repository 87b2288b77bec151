"""`gateway start|stop|restart|status` where no service is installed."""

import json
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from clawbus.host import background
from clawbus.host.process_locks import holder
from clawbus_common.home.paths import Home
from tests.fakes.provider import API_KEY
from tests.support.harness import until


@pytest.fixture(autouse=True)
def leave_nothing_running(clawbus):
    yield
    background.stop(clawbus.home)


async def status(clawbus):
    result = await clawbus.run("gateway", "status", "--json")
    return result.code, json.loads(result.out)


async def test_a_background_gateway_outlives_crashes_and_ends_on_a_broken_config(clawbus, tmp_path):
    home = clawbus.home
    first = (await clawbus.run("gateway", "start", "--json")).json()
    assert (await clawbus.http.get("/readyz")).status_code == 200
    assert (await clawbus.run("gateway", "start", "--json")).json() == first | {"started": False}
    code, found = await status(clawbus)
    assert (code, found["pid"], found["url"], found["problems"]) == (0, first["pid"], clawbus.url, [])
    assert list(found["services"].values()) == [True] * 5

    copy = Home(tmp_path / "copy")
    shutil.copytree(home.run, copy.run, ignore=shutil.ignore_patterns("exec", "*.sock"))
    assert not background.stop(copy)

    broker = int((home.run / "nats.lock").read_text())
    psutil.Process(broker).kill()
    await until(lambda: "nats-server ended" in home.gateway_log.read_text())
    await until(clawbus.is_ready)
    assert holder(home, "gateway") == first["pid"]

    psutil.Process(first["pid"]).kill()
    await until(lambda: holder(home, "ready") not in (None, first["pid"]))
    assert await clawbus.ask("still there?") == "echo: still there?"

    clawbus.configure(gateway={"prot": 1})
    refused = await clawbus.run("gateway", "restart")
    assert refused.code == 1 and "gateway.prot" in refused.err and await clawbus.is_ready()
    code, found = await status(clawbus)
    assert (code, found["state"]) == (1, "running") and "gateway.prot" in found["problems"][0]["problem"]

    psutil.Process(holder(home, "gateway")).kill()
    await until(lambda: not background.processes(home))
    code, found = await status(clawbus)
    assert (code, found["state"]) == (3, "stopped") and "gateway start" in found["problems"][-1]["fix"]
    log = (await clawbus.run("logs")).out
    assert log.count("It was killed") == 2 and log.endswith("then run `clawbus gateway start`.\n")


async def test_start_fails_with_the_cause_and_leaves_nothing_running(clawbus):
    with socket.create_server(("127.0.0.1", clawbus.port)):
        result = await clawbus.run("gateway", "start")
    assert result.code == 1 and f"Port {clawbus.port} is already in use" in result.err
    assert background.processes(clawbus.home) == []
    assert "already in use" in (await clawbus.run("gateway", "status")).out


async def test_restart_takes_over_from_the_foreground_and_stop_ends_everything(clawbus):
    await clawbus.start()
    restarted = (await clawbus.run("gateway", "restart", "--json")).json()
    assert await clawbus.gateway.wait() == 0 and await clawbus.is_ready()
    clawbus.configure(gateway={API_KEY: "pasted in the wrong place"})
    await clawbus.ask("reload the config")
    assert "gateway.[redacted]" in clawbus.home.gateway_log.read_text()
    family = psutil.Process(restarted["pid"]).children()
    assert (await clawbus.run("gateway", "stop", "--json")).json() == {"stopped": True}
    assert family and not any(child.is_running() for child in family)
    assert (await clawbus.run("gateway", "stop", "--json")).json() == {"stopped": False}
    assert (await clawbus.run("logs")).out.count("Stopped.") == 2


def test_the_watcher_imports_no_library():
    code = "import sys; before = set(sys.modules); import clawbus.watcher; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.partition(".")[0] for name in loaded}
    assert packages - sys.stdlib_module_names == {"clawbus", "clawbus_common"} and "asyncio" not in packages
