"""The ways out of confinement, each tried on a file, socket or process that the test has made."""

import ctypes
import os
import select
import shlex
import socket
import stat
import subprocess
import sys
import uuid

import psutil
import pytest

from clawbus_common.config import loading
from clawbus_common.events.grants import Grant
from clawbus_common.home.files import Folders
from clawbus_runner.sandbox.confinement import readable_paths
from tests.support.commands import API_KEY, BUS_TOKEN, python, refused, script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These use Linux's calls.")

SECRET = "the private text"


@pytest.fixture(params=["namespaces", "no namespaces", "oldest Landlock"])
def kernel(request, monkeypatch):
    assert readable_paths.landlock_version(), "These tests need a kernel with Landlock."
    if request.param != "namespaces":
        monkeypatch.setattr(readable_paths, "has_namespaces", lambda: False)
    if request.param == "oldest Landlock":
        monkeypatch.setattr(readable_paths, "landlock_version", lambda: 1)


def state_of(folder):
    """Any change to a file, even to its mode or attributes, moves its ctime."""
    return {path: path.lstat().st_ctime_ns for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize(
    "command",
    [
        "cat $F",
        "ls $D",
        "cat ../../outside/file",
        "ln -s $F link && cat link",
        "ln $F link",
        "mv $F .",
        "cat /proc/self/root$F",
        "$D/program",
        "cat ../clawbus.json",
        "cat ../.env",
        "cat ../run/bus.token",
        "ls ../run/exec",
    ],
)
async def test_an_outside_file_cannot_be_read(shell, kernel, command):
    (shell.outside / "file").write_text(SECRET)
    script(shell.outside / "program", f"echo {SECRET}")
    output = await shell.run(f"D={shell.outside}; F=$D/file; {command}")
    assert refused(output), output.text
    assert SECRET not in output.text


@pytest.mark.parametrize(
    "command",
    [
        "echo x > $F",
        "touch $D/new",
        "rm $F",
        "mv $F $D/other",
        "mkdir $D/folder",
        "ln -s x $D/link",
        "mkfifo $D/pipe",
        "chmod 777 $F",
        "ln -s $F link && chmod 777 link",
        "cd $D && chmod 777 file",
        "chown $(id -u) $F",
        "touch -c -d 2001-01-01 $F",
        *map(
            python,
            [
                "os.truncate(os.environ['F'], 0)",
                "os.open(os.environ['F'], os.O_RDONLY | os.O_TRUNC)",
                "os.fchmod(os.open(os.environ['F'], os.O_RDONLY), 0o777)",
                "os.fchown(os.open(os.environ['F'], os.O_RDONLY), os.getuid(), -1)",
                "os.utime(os.open(os.environ['F'], os.O_RDONLY), (1, 1))",
                "os.chmod(f\"/proc/self/fd/{os.open(os.environ['F'], os.O_PATH)}\", 0o777)",
                "os.chmod('../../outside/file', 0o777, dir_fd=os.open('.', os.O_PATH))",
                "check(libc.syscall(452, -100, os.environb[b'F'], 0o777, 0))  # fchmodat2",
                "os.setxattr(os.environ['F'], 'user.note', b'x')",
                "check(libc.syscall(463, -100, os.environb[b'F'], 0, b'user.a', bytes(16), 16))",
                "fcntl.ioctl(os.open(os.environ['F'], os.O_RDONLY), 0x40086602, struct.pack('l', 0x80040))",
            ],
        ),
    ],
    ids=lambda command: command.splitlines()[-1][:60],
)
async def test_a_file_that_may_only_be_read_cannot_be_changed(shell, kernel, command):
    (shell.outside / "file").write_text(SECRET)
    before = state_of(shell.outside)
    context = shell.context(folders=Folders(shell.workspace, readable=(shell.outside,)))
    output = await shell.run(
        f"export D={shell.outside}; export F=$D/file; cat $F; {command}", context=context
    )
    assert SECRET in output.text
    assert refused(output), output.text
    assert state_of(shell.outside) == before


async def test_swapping_a_symlink_does_not_carry_chmod_outside(shell, kernel):
    (shell.outside / "file").touch(0o600)
    race = f"""
open('own', 'w').close()
if not os.fork():
    while True:
        for target in ('own', '{shell.outside}/file'):
            os.symlink(target, 'next'); os.rename('next', 'link')
outcomes = []
while min(outcomes.count(0), len(outcomes) - outcomes.count(0)) < 100:
    try: os.chmod('link', 0o2777); outcomes.append(0)
    except OSError as error: outcomes.append(error.errno)
"""
    assert not (await shell.run(python(race))).failed
    assert stat.S_IMODE((shell.outside / "file").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "code",
    [
        "os.mknod('device', 0o20600, os.makedev(1, 3))",
        "os.open('program', os.O_CREAT | os.O_WRONLY, 0o4755)",
        "os.mknod('program', 0o104755)",
        "check(libc.unshare(0x10000000))",
        "os.chroot('.')",
        "check(libc.mount(b'none', b'.', b'tmpfs', 0, None))",
        "check(libc.syscall(425, 1, ctypes.create_string_buffer(120)))  # io_uring_setup",
        "socket.socketpair(type=socket.SOCK_DGRAM)",
    ],
)
async def test_the_means_of_escape_cannot_be_made(shell, code):
    output = await shell.run(python(code))
    assert refused(output), output.text
    assert list(shell.workspace.iterdir()) == []


async def test_chmod_never_sets_the_user_id_bit(shell, kernel):
    await shell.run("touch program && chmod 6755 program")
    assert stat.S_IMODE((shell.workspace / "program").stat().st_mode) == 0o755


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["stream", "datagram"])
@pytest.mark.parametrize("place", ["loopback", "path", "abstract"])
async def test_a_socket_is_out_of_reach_and_the_network_grant_opens_only_ip(
    shell, kernel, monkeypatch, place, kind
):
    monkeypatch.chdir(shell.outside)
    family = socket.AF_INET if place == "loopback" else socket.AF_UNIX
    with socket.socket(family, kind) as server:
        server.bind({"loopback": ("127.0.0.1", 0), "path": "socket", "abstract": f"\0{uuid.uuid4()}"}[place])
        if kind == socket.SOCK_STREAM:
            server.listen()
        address = "../../outside/socket" if place == "path" else server.getsockname()
        connect = python(f"s = socket.socket({family:d}, {kind:d}); s.connect({address!r}); s.send(b'x')")

        async def is_reached(*grants, **arguments):
            await shell.run(connect, *grants, **arguments)
            if reached := bool(select.select([server], [], [], 0)[0]):
                server.accept()[0].close() if kind == socket.SOCK_STREAM else server.recv(1)
            return reached

        assert not await is_reached()
        assert not await is_reached(Grant(folders=(str(shell.outside),)))
        # Without namespaces, only a command that asks for the task's network leaves the proxy.
        network = Grant(network=True, folders=(str(shell.outside),))
        assert await is_reached(network, needs={"network": True}) == (place == "loopback")
        assert await is_reached(Grant(unconfined=True))
        shell.configure(grants=[{"network": True, "folders": [str(shell.outside)]}])
        assert await is_reached() == (place == "loopback")


@pytest.fixture
def bystander():
    with subprocess.Popen(
        ["sh", "-c", "read line", SECRET], env={"NOTE": SECRET}, stdin=subprocess.PIPE
    ) as process:
        yield psutil.Process(process.pid)


@pytest.mark.parametrize(
    "code",
    [
        "os.kill(pid, signal.SIGKILL)",
        "signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGKILL)",
        "check(libc.ptrace(0x4206, pid, 0, 0))",
        "check(libc.syscall(438, os.pidfd_open(pid), 0, 0))  # pidfd_getfd",
        "v = struct.pack('QQ', 4096, 1); check(libc.process_vm_readv(pid, v, 1, v, 1, 0))",
        "print(open(f'/proc/{pid}/environ').read())",
        "print(open(f'/proc/{pid}/cmdline').read())",
        "open(f'/proc/{pid}/mem', 'rb')",
        "open(f'/proc/{pid}/fd/0', 'w').write('x')",
        "resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "os.sched_setaffinity(pid, {0})",
        "os.kill(os.getppid(), signal.SIGKILL)  # its monitor",
    ],
)
async def test_another_process_cannot_be_touched(shell, kernel, bystander, code):
    output = await shell.run("exec " + python(f"pid = {bystander.pid}\n{code}"))
    assert refused(output), output.text
    assert SECRET not in output.text
    assert bystander.status() != psutil.STATUS_ZOMBIE


async def test_a_signal_cannot_be_sent_by_way_of_a_descriptor(shell, kernel, bystander):
    code = f"r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, {bystander.pid})\n"
    await shell.run(python(code + "fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC); os.write(w, b'x')"))
    with pytest.raises(psutil.TimeoutExpired):
        bystander.wait(0.1)


async def test_shared_memory_is_out_of_reach(shell, kernel):
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, 4096, 0o1600)
    assert segment >= 0
    try:
        assert (await shell.run(python(f"check(libc.shmctl({segment}, 0, None))"))).failed
    finally:
        assert libc.shmctl(segment, 0, None) == 0


async def test_only_the_three_streams_are_inherited(shell):
    with (shell.outside / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        output = await shell.run(python("print([n for n in range(1024) if libc.fcntl(n, 1) >= 0])"))
    assert output.text == "[0, 1, 2]"


async def test_root_keeps_only_rights_over_files_and_can_gain_none(shell, kernel):
    status = (await shell.run("exec cat /proc/self/status")).text
    kept = 0 if os.getuid() else 0b1011 if readable_paths.has_namespaces() else 0b10
    assert f"CapPrm:\t{kept:016x}" in status
    assert "NoNewPrivs:\t1" in status


async def test_an_installation_on_the_path_runs_without_showing_its_credentials(shell, monkeypatch):
    script(shell.outside / "bin/greet", f"cat {shell.outside}/lib/greeting")
    script(shell.outside / "lib/greeting", "hello")
    (shell.outside / "credentials.toml").write_text(SECRET)
    monkeypatch.setitem(loading.STARTING_ENVIRONMENT, "PATH", f"{shell.outside}/bin:{os.environ['PATH']}")
    output = await shell.run(f"greet && cat {shell.outside}/credentials.toml")
    assert "hello" in output.text and refused(output)


async def test_a_home_under_a_folder_of_programs_stays_closed(shell, monkeypatch):
    script(shell.root / "greet", "echo hello")
    shell.configure(agents=[{"id": "main"}, {"id": "other", "workspace": str(shell.outside)}])
    (shell.outside / "file").write_text(SECRET)
    monkeypatch.setitem(loading.STARTING_ENVIRONMENT, "PATH", f"{shell.root}:{os.environ['PATH']}")
    output = await shell.run(f"greet; cat ../.env ../run/bus.token {shell.outside}/file")
    assert "hello" in output.text and output.text.count("cat: ") == 3


async def test_the_environment_is_clean(shell):
    text = (await shell.run("env | rev")).text[::-1]
    assert "PATH=" in text
    assert not any(word in text for word in (API_KEY, BUS_TOKEN, "CLAWBUS_", "PYTEST"))


async def test_a_command_can_signal_and_renice_its_own_processes(shell, kernel):
    output = await shell.run(
        "sleep 60 & renice -n 5 $! && kill $! && wait $!; echo ended $?; timeout 0.01 sleep 9"
    )
    assert "ended 143" in output.text and "Exit code 124" in output.text


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo 'echo 你好' > '脚 本' && chmod +x '脚 本' && './脚 本'", "你好"),
        (
            "git init -q && touch a && git add a && git commit -qm one && git gc -q && git log --format=%an",
            "main",
        ),
        (
            "mkdir a b && touch -d 2001-02-03 a/f && chmod 750 a/f && ln -s f a/l && tar czf t --owner=7 a"
            " && tar xf t -C b && cp -a b c && mv c/a/f . && stat -c '%a %.10y' f",
            "750 2001-02-03",
        ),
        ("echo 'int main() { return 0; }' > m.c && make -s m && install m n && ./n && echo built", "built"),
        ("python3 -m venv --without-pip v && v/bin/python -c 'import asyncio, ssl; print(6 * 7)'", "42"),
        ("node -e " + shlex.quote("console.log(`${require('child_process').execSync('echo hi')}`)"), "hi"),
        ("cat <(echo a) - <<< b | sed s/a/c/ > /dev/stdout; echo d > /dev/stderr", "c\nb\nd"),
        ("yes | head -1; whoami > /dev/null", "y"),
    ],
    ids=["chmod", "git", "tar", "make", "python", "node", "streams", "pipes"],
)
async def test_everyday_work_runs_without_asking(shell, command, expected):
    assert shell.asks(command) is None
    assert (await shell.run(command)).text == expected
