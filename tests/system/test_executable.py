"""The `clawbus` executable itself, and that the forks which other tests start behave as it does."""

import signal
from pathlib import Path

import psutil
import pytest

from tests.support.forks import ForkedProcess
from tests.support.harness import SERVICES


@pytest.mark.real_executable
async def test_a_gateway_answers_survives_a_kill_and_stops_cleanly(clawbus):
    await clawbus.start()
    assert psutil.Process(clawbus.gateway.pid).cmdline()[-2:] == ["gateway", "run"]
    assert (await clawbus.run("chat", "-m", "one")).out == "echo: one\n"
    await clawbus.kill()
    await clawbus.start()
    assert (await clawbus.run("chat", "-m", "two")).out == "echo: two\n"
    assert clawbus.provider.requests[-1].said == ["one", "two"]
    await clawbus.assert_replays()
    assert await clawbus.stop() == 0
    assert "Traceback" not in clawbus.output


@pytest.mark.real_executable
@pytest.mark.parametrize("name", SERVICES)
async def test_each_service_starts_with_only_its_own_imports(clawbus, name):
    await clawbus.start_broker()
    service = await clawbus.start_service(name)
    service.terminate()
    assert await service.wait() == 0
    assert "Traceback" not in clawbus.output


@pytest.mark.parametrize(
    ("command", "stdin", "code"),
    [
        ("--help", "", 0),
        ("no-such-command", "", 2),
        ("config set agents.defaults.userTimezone -", "北京\n", 1),
        ("config get gateway.port", "", 0),
        ("skills install ./missing", "", 1),
        ("agents list --json", "", 0),
        ("sessions list --json", "", 0),
        ("cron list --json", "", 0),
        ("events", "", 0),
        ("cost --json", "", 0),
        ("channels status --json", "", 0),
        ("pairing list --json", "", 0),
        ("devices list --json", "", 0),
        ("projects list --json", "", 0),
        ("memory search boiler --json", "", 0),
        ("sql values(1)", "", 0),
    ],
)
async def test_a_fork_ends_and_prints_as_the_executable_does(
    gateway, monkeypatch, tmp_path, command, stdin, code
):
    monkeypatch.chdir(tmp_path)
    results = []
    for forks in (False, True):
        monkeypatch.setattr(gateway, "forks", forks)
        results.append(await gateway.run(*command.split(), stdin=stdin))
        assert isinstance(gateway.processes[-1], ForkedProcess) == forks
    assert results[0] == results[1]
    assert results[0].code == code, results[0].err


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
async def test_a_fork_runs_in_the_tests_folder_and_ends_on_a_signal(
    clawbus, monkeypatch, tmp_path, number, code
):
    monkeypatch.chdir(tmp_path)
    clawbus.forks = True
    await clawbus.start()
    assert Path(psutil.Process(clawbus.gateway.pid).cwd()) == tmp_path.resolve()
    clawbus.gateway.send_signal(number)
    assert await clawbus.gateway.wait() == code


async def test_a_fork_has_the_tests_variables(clawbus):
    clawbus.forks = True
    clawbus.env["MODEL"] = "fake/spare"
    clawbus.configure(agents={"defaults": {"model": "${MODEL}"}})
    assert (await clawbus.run("agents", "list", "--json")).json()[0]["model"] == "fake/spare"
    assert isinstance(clawbus.processes[-1], ForkedProcess)


async def test_a_variable_that_could_change_an_import_starts_the_executable(clawbus):
    clawbus.forks = True
    clawbus.env["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "import time:" in (await clawbus.run("--version")).err
