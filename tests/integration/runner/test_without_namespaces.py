"""The workbench where namespaces are refused: in Compose's container, and beside a lone gateway.

The container's holder is started by compose.yaml's own command, but on this machine.
"""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from clawbus.doctor.host import check_confinement
from clawbus_common.access.audiences import folders_for
from clawbus_common.config.live import LiveConfig
from clawbus_common.events.base import OWNER
from clawbus_common.events.grants import Grant
from clawbus_runner.proxy.paths import proxy_socket
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.processes import stop_all
from clawbus_runner.sandbox.relay import short_address
from clawbus_runner.sandbox.workbench import client
from clawbus_runner.sandbox.workbench.protocol import CONTAINER, HolderFolder
from clawbus_runner.tools.tool import ToolError
from tests.support.commands import API_KEY, SESSION, Shell, python
from tests.support.descendants import adopting_orphans
from tests.support.harness import kill_with_children, until
from tests.system.deployment.shell import CHECKOUT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has seccomp.")

SERVICE = yaml.safe_load((CHECKOUT / "compose.yaml").read_text())["services"]["workbench"]
SERVER = """
tcp, unix = socket.create_server(("", 0)), socket.socket(socket.AF_UNIX)
unix.bind({path!r}); unix.listen()
if pid := os.fork():
    print(pid, tcp.getsockname()[1], tcp.getsockname()[0], flush=True); os._exit(0)
import select
while True:
    with select.select([tcp, unix], [], [])[0][0].accept()[0] as client: client.send(b"served")
"""


class Bench(Shell):
    holder = None

    def run_as_container(self, command):
        environment = {"CLAWBUS_HOME": str(self.home.root), "FAKE_API_KEY": API_KEY}
        return subprocess.Popen([sys.executable, *command[1:]], env=environment)

    def is_healthy(self):
        return self.run_as_container(SERVICE["healthcheck"]["test"][1:]).wait() == 0

    def start_container(self):
        self.holder = self.run_as_container(SERVICE["command"])

    def kill_container(self):
        kill_with_children(self.holder)
        self.holder.wait()

    async def says(self, command, agent="main"):
        """Runs a command as an agent that may use the folder `outside`, and returns what the model is told."""
        live = LiveConfig(self.home)
        (chosen,) = [each for each in live.current.agents.all if each.id == agent]
        folders = folders_for(live.current, self.home, chosen, OWNER)
        folders.workspace.mkdir(exist_ok=True)
        return (await self.run(command, context=self.context(agent=chosen, folders=folders))).text

    async def reaches(self, address, agent="main"):
        family = "AF_UNIX" if isinstance(address, str) else "AF_INET6" if ":" in address[0] else "AF_INET"
        code = f"s = socket.socket(socket.{family}); s.connect({address!r}); print(s.recv(9).decode())"
        return await self.says(python(code), agent)

    async def serve(self):
        """Leaves a server running. Returns its process id, its port, its host and its Unix socket."""
        path = str(self.outside / "own.sock")
        pid, port, host = (await self.says(python(SERVER.format(path=path)))).split()
        return int(pid), int(port), host, path


@pytest.fixture(params=["container", "alone"])
async def bench(request, monkeypatch):
    # The container's commands have all of /tmp.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root, adopting_orphans():
        bench = Bench(Path(root))
        bench.configure(agents=[{"id": "main"}, {"id": "other"}], grants=[{"folders": [str(bench.outside)]}])
        monkeypatch.setattr(readable_paths, "has_namespaces", lambda: False)
        if request.param == "container":
            monkeypatch.setenv("CLAWBUS_WORKBENCH", "container")
            bench.start_container()
        yield bench
        await stop_all(bench.home, SESSION)
        client.detach()
        if bench.holder:
            bench.kill_container()


only_in_container = pytest.mark.parametrize("bench", ["container"], indirect=True)
only_alone = pytest.mark.parametrize("bench", ["alone"], indirect=True)


def listening(path):
    server = socket.socket(socket.AF_UNIX)
    with short_address(path) as address:
        server.bind(address)
    server.listen()
    return server


def was_reached(server):
    server.setblocking(False)
    try:
        server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


async def test_a_server_is_its_own_agents_alone(bench):
    pid, port, _, path = await bench.serve()
    for address in (("127.0.0.1", port), path):
        assert await bench.reaches(address) == "served"
        assert "ConnectionRefusedError" in await bench.reaches(address, "other")
    with await client.dial(bench.home, "main", port) as dialled:
        assert await asyncio.get_running_loop().sock_recv(dialled, 9) == b"served"
    assert await client.dial(bench.home, "other", port) is None

    assert "not permitted" in await bench.says(f"kill {pid}", "other")
    assert await bench.says(f"kill {pid} && echo ended") == "ended"


async def test_no_server_of_the_hosts_is_reached(bench):
    await bench.says("true")
    name = f"\0clawbus-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        listening(bench.outside / "host.sock") as unix,
        socket.socket(socket.AF_UNIX) as abstract,
    ):
        abstract.bind(name)
        abstract.listen()
        port = tcp.getsockname()[1]
        for address in (("127.0.0.1", port), ("0.0.0.0", port), str(bench.outside / "host.sock"), name):
            assert "ConnectionRefusedError" in await bench.reaches(address)
        for attempt in (
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port}))",
            f"socket.socket().sendmsg([b'x'], [], socket.MSG_FASTOPEN, ('127.0.0.1', {port}))",
            "socket.socket(type=socket.SOCK_DGRAM)",
            "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)",
        ):
            assert "Operation not" in await bench.says(python(attempt))
        assert await client.dial(bench.home, "main", port) is None
        assert not any(map(was_reached, (tcp, unix, abstract)))


async def test_a_hosts_socket_cannot_be_passed_off_as_the_agents_own(bench):
    own, hosts = str(bench.outside / "own.sock"), str(bench.outside / "host.sock")
    swap = f"s = socket.socket(socket.AF_UNIX); s.bind({own!r}); os.rename({hosts!r}, {own!r}); s.listen()"
    with listening(Path(hosts)):
        assert "PermissionError" in await bench.says(python(swap))
        assert "ConnectionRefusedError" in await bench.reaches(own)


async def test_a_port_that_was_only_tried_is_free_at_once(bench):
    code = """
with socket.socket() as trial:
    trial.bind(("127.0.0.1", 0)); port = trial.getsockname()[1]
server = socket.socket(); server.bind(("127.0.0.1", port)); server.listen()
socket.create_connection(("localhost", port), 30).send(b"free"); print(server.accept()[0].recv(4).decode())
"""
    assert await bench.says(python(code)) == "free"


async def test_the_proxys_port_leads_to_the_proxy(bench):
    proxy_socket(bench.home).parent.mkdir(parents=True, exist_ok=True)

    def answer(_, writer):
        writer.write(b"proxy")
        writer.close()

    async with await asyncio.start_unix_server(answer, sock=listening(proxy_socket(bench.home))):
        assert await bench.reaches(("127.0.0.1", 3128)) == "proxy"


async def test_a_command_can_make_a_terminal(bench):
    code = "ours, theirs = os.openpty(); os.write(theirs, b'typed'); print(os.read(ours, 5).decode())"
    assert await bench.says(python(code)) == "typed"


@only_alone
async def test_the_hosts_terminals_and_addresses_are_not_the_agents(bench):
    ours, theirs = os.openpty()
    try:
        assert "Permission denied" in await bench.says(f"echo typed > {os.ttyname(theirs)}")
    finally:
        os.close(ours)
        os.close(theirs)
    _, port, host, _ = await bench.serve()
    assert host.startswith("127.")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    squat = f"s = socket.socket(socket.AF_UNIX); s.bind('\\0clawbus-test-{os.getpid()}'); s.listen()"
    assert "PermissionError" in await bench.says(python(squat))


@only_in_container
async def test_the_container_has_a_system_and_keeps_the_home_private(bench):
    pool = "import multiprocessing; print(multiprocessing.Pool(1).map(abs, [-7]))"
    assert await bench.says(python(pool)) == "[7]"
    assert await bench.says('f=$(mktemp -p /tmp) && rm "$f" && cat /proc/self/comm') == "cat"
    assert await bench.says('echo mine | tee ~/login "$TMPDIR/note"', "other") == "mine"
    holder, others = HolderFolder(bench.home.root, CONTAINER), bench.home.root / "workbench/other"
    for path in (
        bench.home.env_file,
        bench.home.config_file,
        holder.token_file,
        others / "home/login",
        others / "tmp/note",
        f"/proc/{bench.holder.pid}/environ",
    ):
        assert "Permission denied" in await bench.says(f"cat '{path}'")
    assert "ConnectionRefusedError" in await bench.reaches(str(holder.socket))
    assert "not permitted" in await bench.says(f"kill {bench.holder.pid}")


@only_in_container
async def test_work_goes_on_after_the_container_restarts(bench):
    def findings():
        return [each for each in check_confinement(LiveConfig(bench.home)) if each.check == "workbench"]

    await bench.says("echo kept > ~/file")
    assert bench.is_healthy()
    assert [each.status for each in findings()] == ["ok"]
    bench.kill_container()
    assert not bench.is_healthy()
    assert [each.status for each in findings()] == ["error"]
    # The grant `network` needs no container.
    assert (await bench.run("cat ~/file", Grant(network=True), needs={"network": True})).text == "kept"

    waiting = asyncio.create_task(bench.says("cat ~/file"))
    await until(lambda: any(bench.home.run.glob("exec/*/*/lock")))
    bench.start_container()
    assert await waiting == "kept"


async def test_a_tasks_network_costs_only_the_commands_that_want_it_their_workbench(bench):
    unix, network = python("socket.socket(socket.AF_UNIX); print('made')"), Grant(network=True)
    assert (await bench.run(unix, network)).text == "made"
    udp = python("socket.socket(type=socket.SOCK_DGRAM); print('made')")
    assert (await bench.run(udp, network, needs={"network": True})).text == "made"

    bench.configure(grants=[{"network": True}])
    assert (await bench.run(udp)).text == "made"
    assert any(
        "Give that grant a prefix" in each.message for each in check_confinement(LiveConfig(bench.home))
    )


@only_in_container
async def test_a_folder_that_is_not_mounted_is_not_asked_for(bench):
    with pytest.raises(ToolError, match="not mounted"):
        await bench.run("ls", needs={"folders": ["/clawbus-test-missing/shop"]})


@only_alone
@pytest.mark.parametrize("grants", [[], [{"network": True}]])
async def test_node_knows_its_memory_without_proc(bench, grants):
    bench.configure(grants=grants)
    assert await bench.says("node -p 'process.memoryUsage().heapUsed > 0' | cat") == "true"


@only_alone
async def test_doctor_names_what_is_limited_and_the_cure(bench):
    (finding,) = [each for each in check_confinement(None) if each.check == "workbench"]
    assert finding.status == "warning"
    assert "/dev/shm" in finding.message
    assert "namespaces" in finding.message


async def test_a_granted_programs_key_is_kept_out_of_the_shared_process_table(bench):
    bench.variables["SKILL_KEY"] = "key-of-the-skill"
    bench.configure(grants=[{"prefix": "printenv", "env": ["SKILL_KEY"]}])
    output = await bench.run("printenv SKILL_KEY")
    assert not output.failed, output.text
    assert [each.name for each in bench.home.run.glob("workbench/*/none/*")] == ["main.hidden"]
