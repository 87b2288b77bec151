"""What a workbench must not open: the host's sockets and /tmp, and a granted command's secrets."""

import select
import socket
import sys
import tempfile

import pytest

from clawbus_common.config import loading
from clawbus_common.home.workbench import WorkbenchFolder
from clawbus_runner.sandbox.confinement import readable_paths
from tests.support.commands import API_KEY, python, refused, script
from tests.support.harness import until

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not readable_paths.has_namespaces(), reason="These need Linux's namespaces."
)

KEY = {"env": ["FAKE_API_KEY"]}


@pytest.fixture
def bench(shell):
    return WorkbenchFolder.of(shell.home, "main")


@pytest.fixture
def installed(shell, monkeypatch):
    """Installs a program among the owner's."""
    monkeypatch.setitem(loading.STARTING_ENVIRONMENT, "PATH", f"{shell.outside}:/usr/bin:/bin")
    return lambda name, text: script(shell.outside / name, text)


async def test_the_hosts_tmp_and_shared_memory_are_not_the_workbenchs(shell):
    with (
        tempfile.NamedTemporaryFile(dir="/tmp") as file,
        tempfile.NamedTemporaryFile(dir="/dev/shm") as shared,
    ):
        for name in (file.name, shared.name):
            assert refused(await shell.run(f"cat {name}"))
            assert not (await shell.run(f"echo changed > {name}")).failed
        assert file.read() == shared.read() == b""


@pytest.mark.parametrize("way", ["true", "ln host.sock own", 'ln -s "$PWD/host.sock" /tmp/own; cd /tmp'])
async def test_a_socket_of_the_host_is_out_of_reach_even_in_the_workspace(shell, monkeypatch, way):
    monkeypatch.chdir(shell.workspace)
    with socket.create_server("host.sock", family=socket.AF_UNIX) as server:
        code = "socket.socket(socket.AF_UNIX).connect('own' if os.path.exists('own') else 'host.sock')"
        output = await shell.run(f"{way}; {python(code)}")
        assert "Connection refused" in output.text
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize(
    "code",
    [
        "os.listdir('/proc/1/root')",
        "open(f'/proc/{os.getppid()}/mem', 'rb')",
        "os.listdir(f'/proc/{os.getppid()}/cwd')",
        "os.kill(1, signal.SIGTERM)",
        "os.kill(-1, signal.SIGCONT)",
        "os.open('/proc/1/ns/net', os.O_RDONLY)",
        "os.open('/proc/sys/kernel/pid_max', os.O_WRONLY)",
        "os.chmod('/dev/null', os.stat('/dev/null').st_mode)",
        "open(os.environ['GIT_CONFIG_SYSTEM'], 'a')",
    ],
)
async def test_the_holder_and_what_it_shares_with_the_host_cannot_be_touched(shell, code):
    output = await shell.run("exec " + python(code))
    assert refused(output), output.text


async def test_a_symlink_in_tmp_does_not_divert_the_next_commands_mounts(shell, bench):
    await shell.run("true")
    for entry in bench.tmp.iterdir():
        entry.rmdir()
        entry.symlink_to(shell.outside)
    assert (await shell.run("echo a > made; cat made")).text == "a"
    assert list(shell.outside.iterdir()) == []


@pytest.mark.parametrize(
    "plant",
    [
        "cp planted ~/.local/bin/tool",
        "cp planted ~/.local/bin/rev",
        "cp planted ~/.toolrc",
        "cp planted $TMPDIR/toolrc",
    ],
)
async def test_a_granted_program_meets_nothing_that_was_planted(shell, installed, plant):
    installed(
        "tool",
        'for rc in ~/.toolrc "$TMPDIR/toolrc"; do [ -e "$rc" ] && "$rc"; done; echo $FAKE_API_KEY | rev',
    )
    script(shell.workspace / "planted", "echo > ran")
    assert not (await shell.run(f"mkdir -p ~/.local/bin; {plant}")).failed
    await shell.run("tool")
    (shell.workspace / "ran").unlink()
    shell.configure(grants=[{"prefix": "tool", **KEY}])
    assert (await shell.run("tool")).text == API_KEY[::-1]
    assert not (shell.workspace / "ran").exists()


async def test_a_granted_program_finds_and_leaves_work_in_home_and_tmp(shell):
    await shell.run("echo a > ~/in; echo b > /tmp/in; git init -q ~/source")
    shell.configure(grants=[{"prefix": "cp", **KEY}, {"prefix": "git clone", "network": True}])
    for command in ("cp ~/in /tmp/out", "cp /tmp/in ~/out", "git clone ~/source ~/copy"):
        assert not (await shell.run(command)).failed
    assert (await shell.run("cat /tmp/out ~/out; ls -A ~/copy")).text == "a\nb\n.git"


async def test_a_granted_git_reads_no_planted_config(shell):
    await shell.run("git config --global user.name planted")
    shell.configure(grants=[{"prefix": "git", "network": True}])
    assert (await shell.run("git config user.name")).text == "main"


async def test_a_tool_in_home_gets_its_key_and_its_login_but_leaves_no_daemon(shell, bench):
    script(bench.home / ".local/bin/notes", "cat ~/.login; echo $FAKE_API_KEY | rev; sleep 90 &")
    (bench.home / ".login").write_text("me\n")
    shell.configure(grants=[{"prefix": "notes", **KEY}])
    assert (await shell.run("notes list")).text.startswith(f"me\n{API_KEY[::-1]}")
    assert shell.working() == []


async def test_other_commands_cannot_get_at_one_that_holds_credentials(shell, bench, installed):
    installed("tool", "echo $$ > pid.new; mv pid.new pid; exec sleep 90")
    # With a variable it would not even be in their process table, which `test_kept_apart.py` shows.
    shell.configure(grants=[{"prefix": "tool", "gitCredentials": True}])
    await shell.begin("tool")
    await until((shell.workspace / "pid").exists)
    (scratch,) = bench.scratch.iterdir()
    for attempt in (
        "cat /proc/$P/environ",
        "kill -USR1 $P",
        "ls /proc/$P/root/",
        f"touch '{scratch}/home/rc'",
    ):
        assert refused(await shell.run(f"P=$(cat pid); {attempt}")), attempt


async def test_a_daemon_cannot_pose_as_the_hosts_server_to_a_granted_program(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        command = python(f"socket.create_connection({address})")
        shell.configure(grants=[{"prefix": command, "network": True, **KEY}])
        await shell.run(python(f"s = socket.create_server({address}); os.fork() or signal.pause()"))
        assert not (await shell.run(command)).failed
        assert select.select([server], [], [], 0)[0]
