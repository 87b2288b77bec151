"""An MCP server's program cannot read the home's secrets, and can still do its work."""

import os
import socket
import subprocess
import sys
from contextlib import aclosing

import pytest

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.home import durable
from clawbus_runner.mcp_client import hiding
from clawbus_runner.mcp_client.probing import probe
from tests.support.mcp_host import Host, program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux hides the home.")

SECRET = "hidden-0123456789"
# A server whose one tool runs a shell command.
SERVER = """
import json, subprocess, sys
for message in map(json.loads, sys.stdin):
    answer = {"error": {"code": -32601, "message": "no such method"}}
    if message["method"] == "initialize":
        info = {"name": "shell", "version": "1"}
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif message["method"] == "tools/list":
        tool = {"name": "run", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        answer = {"result": {"tools": [tool]}}
    elif message["method"] == "tools/call":
        output = subprocess.getoutput(message["params"]["arguments"]["command"])
        answer = {"result": {"content": [{"type": "text", "text": output + "."}]}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer), flush=True)
"""
SHELL = {"command": sys.executable, "args": ["-S", "-c", SERVER]}


@pytest.fixture(params=["namespaces", "landlock"])
def method(request, monkeypatch):
    if hiding.method() not in ("namespaces", request.param):
        pytest.skip(f"This system has no {request.param}.")
    monkeypatch.setattr(hiding, "method", lambda: request.param)
    return request.param


@pytest.fixture
async def host(clawbus):
    host = Host(clawbus)
    async with aclosing(host.servers):
        yield host


async def run(host, command):
    return (await host.call("shell__run", command=command)).text.removesuffix(".")


def plant(*files):
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"KEY={SECRET}\n")
    return files


async def test_no_secret_is_readable_by_any_path_even_after_it_is_saved_anew(host, method):
    root = host.clawbus.home.root
    names = ".env run/key log/key state/key logs/key config-backups/key clawbus.json.bak backups/one.tar.gz"
    files = plant(*(root / name for name in names.split()))
    (included := root / "parts" / "tools.json5").parent.mkdir()
    included.write_text(f"// {SECRET}\n{{}}")
    host.clawbus.configure(tools={"$include": "parts/tools.json5"}, mcp={"servers": {"shell": SHELL}})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": SECRET}, cwd=root) as neighbour:
        ways = [*files, included, "../.env"]
        ways += [f"/proc/{neighbour.pid}/{way}" for way in ("environ", "cwd/.env", f"root{root}/.env")]
        command = f"umount -l {root}; ln ../.env linked; mv ../run moved; cat linked moved/key "
        command += " ".join(map(str, ways))
        assert SECRET not in await run(host, command)
        durable.write(root / ".env", f"KEY={SECRET}\n")
        plant(root / ".env.later")
        assert SECRET not in await run(host, f"{command} ../.env.later")
    assert "mcp" not in await run(host, "cat ../clawbus.json")
    before = host.clawbus.home.config_file.read_text()
    await run(host, "echo {} > mine; cp mine ../clawbus.json; mv mine ../clawbus.json; rm ../clawbus.json")
    assert host.clawbus.home.config_file.read_text() == before
    (root / "log" / "key").unlink()


async def test_keys_that_are_kept_outside_the_home_are_hidden_too(host, method, tmp_path):
    keys, other = plant(tmp_path / "dotfiles" / "keys", tmp_path / "dotfiles" / "other")
    host.clawbus.home.env_file.unlink(missing_ok=True)
    host.clawbus.home.env_file.symlink_to(keys)
    host.configure(shell=SHELL)
    for _ in range(2):
        assert SECRET not in await run(host, f"cat {keys} ../.env")
        assert SECRET in await run(host, f"cat {other}")
        durable.write(keys, f"KEY={SECRET}\n")


async def test_a_program_keeps_the_users_files_workspaces_and_sockets(host, method, tmp_path_factory):
    root, documents = host.clawbus.home.root, tmp_path_factory.mktemp("documents")
    plant(root / "my-server" / "data", documents / "letter")
    (root / "linked").symlink_to(documents)
    with socket.socket(socket.AF_UNIX) as unix, socket.create_server(("127.0.0.1", 0)) as tcp:
        unix.bind(str(documents / "socket"))
        unix.listen()
        host.configure(shell=SHELL)
        connect = (
            f"import socket; socket.socket(socket.AF_UNIX).connect({str(documents / 'socket')!r}); "
            f"socket.create_connection({tcp.getsockname()!r}); print('connected')"
        )
        output = await run(
            host,
            f'{sys.executable} -S -c "{connect}"; cat ../my-server/data ../linked/letter; '
            f"echo note > $(mktemp -d)/note && echo note > own && mv own {documents}/moved; "
            "echo kept > ../workspace/note; id -u",
        )
    assert output.split() == ["connected", f"KEY={SECRET}", f"KEY={SECRET}", str(os.geteuid())]
    assert (documents / "moved").read_text() == "note\n"
    assert (root / "workspace" / "note").read_text() == "kept\n"


async def test_a_program_can_still_make_a_sandbox_as_a_browser_does(host, method):
    code = "import ctypes, os; assert not ctypes.CDLL(None).unshare(0x70000000); os.chroot('/proc'); print('inside')"
    if subprocess.run([sys.executable, "-c", code], capture_output=True).returncode:
        pytest.skip("This system has no namespaces.")
    host.configure(shell=SHELL)
    assert await run(host, f'{sys.executable} -S -c "{code}"') == "inside"


async def test_the_workspace_of_an_agent_that_is_added_later_is_open(host, method):
    host.configure(shell=SHELL)
    await run(host, "true")
    host.clawbus.configure(
        agents={"list": [{"id": "main"}, {"id": "coding"}]}, mcp={"servers": {"shell": SHELL}}
    )
    assert await run(host, "echo hello > ../workspace-coding/note; cat ../workspace-coding/note") == "hello"


async def test_the_owner_can_lift_one_servers_confinement(host):
    plant(host.clawbus.home.env_file)
    host.configure(shell=SHELL | {"confined": False})
    assert SECRET in await run(host, "cat ../.env")


async def test_the_launcher_adds_no_variable(host, method):
    host.configure(a=program(), b=program(confined=False))
    confined, free = [set((await host.about(name))["env"]) - {"TMPDIR"} for name in "ab"]
    assert confined == free


async def test_doctors_probe_is_confined_too_or_says_that_it_is_not(clawbus, monkeypatch):
    plant(clawbus.home.env_file)
    settings = McpServer(
        command="sh", args=("-c", f'cat ../.env > seen; exec {sys.executable} -c "$0"', SERVER)
    )
    seen = clawbus.home.root / "mcp" / "seen"
    if hiding.method():
        found = await probe("shell", settings, LiveConfig(clawbus.home), 30)
        assert (found.tools, seen.read_text()) == (1, "")
    monkeypatch.setattr(hiding, "method", lambda: None)
    found = await probe("shell", settings, LiveConfig(clawbus.home), 30)
    assert found.tools == 1 and "can read Clawbus's config" in found.shortfall
