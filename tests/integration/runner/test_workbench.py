"""What works in an agent's workbench with no approval, and how long it lasts."""

import json
import shutil
import sys

import pytest

from clawbus_common.access.audiences import folders_for
from clawbus_common.config import loading
from clawbus_common.events.base import OWNER
from clawbus_common.events.grants import Grant
from clawbus_common.home.workbench import WorkbenchFolder
from clawbus_runner.sandbox import processes
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.workbench import client
from tests.support.commands import SESSION, python, script
from tests.support.descendants import started_here
from tests.support.harness import until

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not readable_paths.has_namespaces(), reason="These need Linux's namespaces."
)

SERVE = """
import socket, sys
address, family = (sys.argv[1], socket.AF_UNIX) if sys.argv[1:] else (('127.0.0.1', 0), socket.AF_INET)
server = socket.create_server(address, family=family)
if pid := os.fork():
    print(pid, server.getsockname()[1], flush=True)
    os._exit(0)
while True:
    with server.accept()[0] as client:
        client.send(b'served')
"""


def fetch(address):
    family = "AF_UNIX" if isinstance(address, str) else "AF_INET"
    return python(f"s = socket.socket(socket.{family}); s.connect({address!r}); print(s.recv(9).decode())")


async def text_of(shell, command, *grants, **arguments):
    output = await shell.run(command, *grants, **arguments)
    assert not output.failed, output.text
    return output.text


async def test_home_and_tmp_last_and_are_one_agents_own(shell):
    shell.configure(agents=[{"id": "main"}, {"id": "other"}])
    await text_of(
        shell, "mkdir -p ~/.local/bin; cd ~/.local/bin; echo 'cat /tmp/a' > t; chmod +x t; echo 登录 > /tmp/a"
    )
    assert await text_of(shell, "t") == "登录"
    other = shell.context(agent=shell.context().config.current.agents.find("other"))
    bench = WorkbenchFolder.of(shell.home, "main")
    output = await shell.run(f"t; cat /tmp/a '{bench.tmp}/a'; '{bench.home}/.local/bin/t'", context=other)
    assert output.failed and "登录" not in output.text


async def test_a_venv_on_the_gateways_path_does_not_keep_pip_from_home(shell, monkeypatch):
    monkeypatch.setitem(loading.STARTING_ENVIRONMENT, "PATH", f"{sys.prefix}/bin:/usr/bin:/bin")
    code = "import site; print(site.ENABLE_USER_SITE, site.USER_BASE)"
    home = WorkbenchFolder.of(shell.home, "main").home
    assert await text_of(shell, f"python3 -c '{code}'") == f"True {home}/.local"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat /proc/$PPID/comm; df /tmp . > /dev/null", "monitor"),
        ("echo a > /dev/shm/a && cat /dev/shm/a", "a"),
        (
            "cd /tmp && mkdir d && chmod 2750 d && touch -d 2001-02-03 d && stat -c '%a %.4y' /tmp/d",
            "2750 2001",
        ),
        (
            python("import multiprocessing as m; print(m.Pool(2).map(abs, [-1]), m.Manager().list([2]))"),
            "[1] [2]",
        ),
        (python("import pty; pty.spawn(['tty'])"), "/dev/pts/0\r"),
        ("git config --global user.name 我 && git config user.name", "我"),
    ],
    ids=["proc", "shm", "modes", "multiprocessing", "terminals", "gitconfig"],
)
async def test_what_programs_expect_of_a_machine_is_there(shell, command, expected):
    assert await text_of(shell, command) == expected


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed.")
async def test_a_tmux_session_is_there_for_the_next_command(shell):
    await text_of(shell, "tmux new -d -s work sh")
    keys = "tmux send-keys -t work 'echo $((6 * 7)); tmux wait -S done' Enter; tmux wait done"
    assert "42" in await text_of(shell, f"{keys}; tmux capture-pane -p -t work")


async def test_a_command_in_a_terminal_takes_keys(shell):
    job = await shell.begin("stty size; read -p 'Name? ' name < /dev/tty; echo hello $name", pty=True)
    typed = await shell.process("write", job, data="世界\r")
    shown = typed.text + await shell.finish(job)
    assert "40 120" in shown and "hello 世界" in shown


async def test_a_server_is_reached_by_every_command_of_its_agent_until_one_kills_it(shell):
    pid, port = map(int, (await text_of(shell, python(SERVE))).split())
    command = fetch(("127.0.0.1", port))
    for grant in (Grant(), Grant(folders=(str(shell.outside),)), Grant(network=True)):
        assert await text_of(shell, command, grant) == "served"
    shell.configure(grants=[{"prefix": command, "network": True}])
    assert await text_of(shell, command) == "served"
    with await client.dial(shell.home, "main", port) as dialled:
        dialled.setblocking(True)
        assert dialled.recv(9) == b"served"
    assert await client.dial(shell.home, "other", port) is None
    await text_of(shell, f"kill {pid}")
    await until(lambda: not shell.working())


@pytest.mark.parametrize("path", ["/tmp/app.sock", "app.sock", "\0app"])
@pytest.mark.parametrize("network", [False, True])
async def test_its_own_unix_socket_is_reached_by_the_next_command(shell, path, network):
    await text_of(shell, python(f"import sys; sys.argv[1:] = [{path!r}]{SERVE}"), Grant(network=network))
    assert await text_of(shell, fetch(path), Grant(network=not network)) == "served"


async def test_a_daemon_with_a_tasks_folder_ends_with_the_task_and_others_stay(shell):
    await text_of(shell, "sleep 90 &")
    (plain,) = shell.working()
    await text_of(shell, "setsid sleep 90 &", Grant(folders=(str(shell.outside),)))
    assert len(shell.working()) == 2
    await processes.end_task_daemons(shell.home, SESSION)
    assert shell.working() == [plain]
    assert await processes.stop_all(shell.home, SESSION) == 1
    assert shell.working() == []


async def test_output_that_ends_like_the_start_of_a_key_is_whole_though_a_daemon_stays(shell):
    assert await text_of(shell, "printf ask; sleep 90 &") == "ask"


async def test_a_daemon_ends_when_a_standing_grant_is_taken_back(shell):
    shell.configure(grants=[{"folders": [str(shell.outside)]}])
    await text_of(shell, "setsid sleep 90 &")
    assert shell.working()
    shell.configure()
    await text_of(shell, "true")
    await until(lambda: not shell.working())


async def test_the_holder_ends_with_its_runner_and_is_replaced_if_it_dies(shell):
    before = set(started_here())
    await text_of(shell, "echo kept > /tmp/a; sleep 90 &")
    shell.working()[0].parent().parent().kill()
    await until(lambda: not shell.working())
    assert await text_of(shell, "cat /tmp/a; sleep 90 &") == "kept"
    client.detach()
    await until(lambda: set(started_here()) <= before)


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        (python("held = b'x' * (120 << 20); signal.pause()"), "memoryMb"),
        ("for n in $(seq 60); do setsid sleep 90 & done; wait", "maxProcesses"),
    ],
    ids=["memory", "processes"],
)
async def test_the_command_that_passes_a_limit_is_ended_and_the_others_go_on(shell, command, limit):
    shell.configure(memoryMb=100, maxProcesses=40)
    await text_of(shell, "sleep 90 &")
    innocent = shell.working()
    output = await shell.run(command)
    assert output.failed and f"tools.exec.{limit}" in output.text
    assert shell.working() == innocent
    assert "No space left" in (await shell.run("head -c 60M /dev/zero > /dev/shm/big")).text


async def test_a_project_has_the_path_that_file_tools_give_it(shell):
    script(shell.home.root / "projects/site/build", "echo built")
    config = json.loads(shell.home.config_file.read_text()) | {"projects": {"site": {"agents": ["main"]}}}
    shell.home.config_file.write_text(json.dumps(config))
    context = shell.context()
    context = shell.context(folders=folders_for(context.config.current, shell.home, context.agent, OWNER))
    await text_of(shell, "projects/site/build > projects/site/out", context=context)
    assert context.folders.read("projects/site/out", 99) == b"built\n"


async def test_the_tilde_leads_to_whichever_of_the_owners_folders_is_granted_now(shell, monkeypatch):
    monkeypatch.setenv("HOME", str(shell.outside))
    script(shell.outside / "code/shop/run", "echo owners")
    shop, code = (Grant(folders=(str(shell.outside / name),)) for name in ("code/shop", "code"))
    await text_of(shell, "mkdir -p ~/code/shop; echo mine > ~/code/shop/note")
    assert (await text_of(shell, "~/code/shop/run; cat ~/code/shop.own-*/note", shop)).endswith(
        "owners\nmine"
    )
    for grant in (code, shop):
        assert (await text_of(shell, "~/code/shop/run", grant)).endswith("owners")
    assert list((shell.outside / "code").iterdir()) == [shell.outside / "code/shop"]
    output = await shell.run("~/code/shop/run")
    assert output.failed and f"{shell.outside}/code/shop/run is outside your folders" in output.text


async def test_a_granted_folders_link_is_gone_after_its_task(shell, monkeypatch):
    monkeypatch.setenv("HOME", str(shell.outside))
    (invoices := shell.outside / "Documents/invoices").mkdir(parents=True)
    job = await shell.begin(
        "read; ls ~/Documents", context=shell.context(grants=(Grant(folders=(str(invoices),)),))
    )
    await processes.end_task_daemons(shell.home, SESSION)
    assert "invoices" in (await shell.process("write", job, eof=True)).text + await shell.finish(job)
    await processes.end_task_daemons(shell.home, SESSION)
    assert await text_of(shell, "ls ~") == "(no output)"
    assert invoices.is_dir()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("cat {outside}/file", "needs.folders"),
        ("touch {outside}/new", "needs.folders"),
        ("touch /usr/new", "Install into"),
        ("cat missing /tmp/missing ~/missing /no/such/place", None),
        ("cat '{home}/.env'", None),
        ("echo {outside}/file; false", None),
    ],
)
async def test_a_failure_suggests_a_grant_only_if_one_would_help(shell, command, advice):
    (shell.outside / "file").touch()
    output = await shell.run(command.format(outside=shell.outside, home=shell.home.root))
    assert advice in output.text if advice else output.text.endswith("[Exit code 1.]")
