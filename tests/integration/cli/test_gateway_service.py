"""`gateway install|uninstall`, against stand-ins for the service managers. No real one is ever called."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clawbus.host import background, service_managers
from clawbus.host.process_locks import holder
from clawbus_common.home.paths import Home
from tests.fakes import service_manager
from tests.support.harness import Finished, home_with_provider

ON_ANOTHER_HOST = """
import pathlib, clawbus.main, clawbus.host.service_managers as managers
managers.IS_MAC, managers.IS_ROOT = {mac}, {root}
managers.SYSTEM_UNITS = managers.SYSTEM_DAEMONS = pathlib.Path({system!r})
clawbus.main.main()
"""


class Host:
    def __init__(self, clawbus, root_folder, *, mac=False, root=False, **state):
        self.clawbus, self._state = clawbus, root_folder / "manager.json"
        users = "Library/LaunchAgents" if mac else ".config/systemd/user"
        self.folder = root_folder / ("system" if root else users)
        self._code = ON_ANOTHER_HOST.format(mac=mac, root=root, system=str(root_folder / "system"))
        self._state.write_text(json.dumps({"root": root, "folder": str(self.folder), **state}))
        (programs := root_folder / "bin").mkdir()
        for name in ("systemctl", "loginctl", "launchctl"):
            call = shlex.join([sys.executable, service_manager.__file__, str(self._state), name])
            (programs / name).write_text(f'#!/bin/sh\nexec {call} "$@"\n')
            (programs / name).chmod(0o755)
        clawbus.env.pop("XDG_CONFIG_HOME", None)
        clawbus.env |= {"HOME": str(root_folder), "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}

    @property
    def state(self):
        return json.loads(self._state.read_text())

    def change(self, **state):
        self._state.write_text(json.dumps(self.state | state))

    def gateway(self, *words):
        command = [sys.executable, "-c", self._code, "gateway", *words]
        result = subprocess.run(command, env=self.clawbus.env, capture_output=True, text=True)
        return Finished(result.returncode, result.stdout, result.stderr)


@pytest.fixture
async def clawbus(tmp_path):
    async with home_with_provider(tmp_path / '我的 100%h "$HOME"') as clawbus:
        yield clawbus
        background.stop(clawbus.home)


@pytest.mark.parametrize("mac", [False, True])
async def test_an_installed_service_runs_the_gateway(clawbus, tmp_path, mac):
    host = Host(clawbus, tmp_path, mac=mac)
    clawbus.env["OPENAI_API_KEY"] = "sk-only-in-this-shell"
    installed = host.gateway("install", "--json")
    file = Path(installed.json()["file"])
    assert "OPENAI_API_KEY" in installed.err and "sk-only" not in file.read_text() + installed.err
    assert host.state["enabled"] and (mac or host.state["linger"])

    # As after a move to another installation, and with the service not loaded.
    file.write_text(file.read_text().replace(sys.executable, "/gone/python"))
    assert host.gateway("restart").code == 0
    assert await clawbus.is_ready() and holder(clawbus.home, "watcher") == host.state["process"][0]
    assert host.gateway("status", "--json").json()["service"]["file"] == str(file)

    assert host.gateway("uninstall").code == 0
    assert not file.exists() and "process" not in host.state and background.processes(clawbus.home) == []


@pytest.mark.parametrize("mac", [False, True])
def test_root_gets_a_system_service(clawbus, tmp_path, mac):
    host = Host(clawbus, tmp_path, mac=mac, root=True)
    assert "starts at boot" in host.gateway("install").out
    (file,) = host.folder.iterdir()
    assert host.state["enabled"] and (mac or "WantedBy=multi-user.target" in file.read_text())


async def test_a_manager_out_of_reach_is_named_and_does_not_keep_the_gateway_down(clawbus, tmp_path):
    host = Host(clawbus, tmp_path, unreachable=True, no_linger=True)
    result = host.gateway("install")
    assert result.code == 1 and "Failed to connect to bus" in result.err and "gateway start" in result.err
    assert list(host.folder.iterdir()) == []

    host.change(unreachable=False)
    assert "sudo loginctl enable-linger" in host.gateway("install").out
    host.change(unreachable=True)
    assert "without systemd" in host.gateway("start").err and await clawbus.is_ready()
    assert host.gateway("stop").code == 0 and not await clawbus.is_ready()


def test_each_home_has_a_unit_that_keeps_its_path(tmp_path):
    homes = [
        Home(tmp_path / name) for name in ("a", "家 b", "%n$X", 'it\'s "so"\\', "a\nExecStop=/bin/false")
    ]
    for home in homes:
        service = service_managers.Systemd(home)
        (unit := tmp_path / service.name).write_bytes(service.definition())
        assert service_manager.read_unit(unit)[1]["CLAWBUS_HOME"] == str(home.root)
    units = list(tmp_path.glob("*.service"))
    assert len(units) == len(homes)
    if analyze := shutil.which("systemd-analyze"):
        verdict = subprocess.run([analyze, "verify", *units], capture_output=True, text=True)
        assert verdict.returncode == 0 and "clawbus" not in verdict.stderr, verdict.stderr
