"""Running commands: output, limits, ending them, and the background."""

import asyncio
import sys

import pytest

from clawbus_common.errors import ClawbusError
from clawbus_common.events.grants import Grant
from clawbus_runner.sandbox import command_output, processes
from tests.support.commands import API_KEY, BUS_TOKEN, GATEWAY_TOKEN, SESSION, python
from tests.support.harness import until
from tests.support.paths import ROOT

DAEMONS = (
    "trap '' TERM HUP; (setsid sleep 90 >/dev/null 2>&1 &); sleep 90 & touch ready; echo begun; sleep 90"
)


async def test_a_failure_shows_both_streams_and_the_code(shell):
    output = await shell.run("echo out; printf '错\\xff\\n' >&2; cat; exit 3")
    assert output.failed
    assert output.text == "out\n错\ufffd\n[Exit code 3.]"
    assert processes.commands_of(shell.home, SESSION) == []


async def test_openclaws_spellings_work(shell):
    (shell.workspace / "子 folder").mkdir()
    output = await shell.run(
        'echo "$A" "${PWD##*/}"',
        workdir="子 folder",
        env={"A": "it's $(x)"},
        timeoutSeconds=60,
        pty=True,
        yieldMs=60000,
    )
    assert (output.text, output.began) == ("it's $(x) 子 folder", {})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": " "}, "empty"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "x" * 100_001}, "100000 bytes"),
        ({"command": "true", "workdir": "nowhere"}, "not a folder"),
        ({"command": "true", "needs": {"env": ["UNSET_NAME"]}}, "UNSET_NAME is not set"),
        ({"command": "true", "needs": {"env": ["CLAWBUS_GATEWAY_TOKEN"]}}, "never given"),
    ],
)
async def test_a_bad_call_names_its_cause_and_does_not_ask(shell, arguments, cause):
    assert shell.asks(**arguments) is None
    with pytest.raises(ClawbusError, match=cause):
        await shell.run(**arguments)


async def test_long_output_shows_both_ends_and_can_be_paged(shell):
    output = await shell.run("seq 1000000")
    assert output.text.startswith("1\n2\n") and "\n1000000\n" in output.text and len(output.text) < 31_000
    (job,) = processes.commands_of(shell.home, SESSION)
    assert job.id in output.text
    assert (await shell.process("log", job.id, offset=18)).text.startswith("10\n11\n")
    assert "no longer kept" in (await shell.process("log", job.id, offset=2_000_000)).text


async def test_endless_output_is_ended_and_takes_little_disk(shell):
    output = await shell.run("yes")
    assert output.failed and "64 MiB of output" in output.text
    assert sum(file.stat().st_size for file in shell.home.run.rglob("*") if file.is_file()) < 1_100_000


async def test_no_piece_of_a_secret_survives_a_cut_or_reaches_the_disk(shell):
    code = "k = os.environb[b'FAKE_API_KEY']\nfor _ in range(9000): os.write(1, k[:9]); os.write(1, k[9:])"
    output = await shell.approved(python(code), needs={"env": ["FAKE_API_KEY"]})
    stored = "".join(file.read_text() for file in shell.home.run.glob("exec/*/*/output/*"))
    assert stored == "[redacted]" * 9000
    assert "left out" in output.text and API_KEY[:5] not in output.text and API_KEY[-9:] not in output.text


async def test_full_mode_lifts_confinement_for_one_agent_but_keeps_the_tokens(shell):
    shell.variables["COPY"] = f"nats://{BUS_TOKEN}@bus"
    shell.configure(agents=[{"id": "main", "tools": {"exec": {"mode": "full"}}}, {"id": "other"}])
    command = f"touch {shell.outside}/made && env | rev"
    other = shell.context(agent=shell.context().config.current.agents.find("other"))
    assert (await shell.run(command, context=other)).failed
    assert shell.asks(command, needs={"network": True}, elevated=True) is None
    text = (await shell.run(command)).text[::-1]
    assert API_KEY in text and GATEWAY_TOKEN not in text and BUS_TOKEN not in text


async def test_the_time_limit_ends_every_process(shell):
    shell.configure(timeoutSec=1)
    output = await shell.run(DAEMONS)
    assert output.failed and "time limit of 1 s" in output.text
    assert shell.working() == []


@pytest.mark.parametrize("grant", [Grant(), Grant(unconfined=True)], ids=["confined", "unconfined"])
async def test_cancelling_ends_every_process(shell, grant):
    call = asyncio.create_task(shell.run(DAEMONS, grant))
    await until((shell.workspace / "ready").exists)
    assert len(shell.working()) >= 3
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert shell.working() == []


async def test_a_daemon_does_not_outlive_a_command_that_has_a_grant_of_its_own(shell):
    output = await shell.approved("setsid sleep 90 & echo done", needs={"network": True})
    assert not output.failed and "use background" in output.text
    assert shell.working() == []


async def test_killing_the_runner_ends_the_foreground_and_another_runner_takes_over_the_background(shell):
    code = f"""
import asyncio, pathlib
from tests.support.commands import Shell
async def main():
    shell = Shell(pathlib.Path({str(shell.root)!r}))
    print(await shell.begin("cd /usr; read name; echo hello $name"), flush=True)
    await shell.run({DAEMONS!r})
asyncio.run(main())
"""
    runner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, stdout=asyncio.subprocess.PIPE, cwd=ROOT
    )
    job = (await runner.stdout.readline()).decode().strip()
    await until((shell.workspace / "ready").exists)
    runner.kill()
    await runner.wait()
    await until(lambda: not shell.working(), timeout=20)
    await shell.process("write", job, data="世界\n")
    assert "hello 世界" in await shell.finish(job)


async def test_a_background_command_is_listed_fed_and_polled_to_its_end(shell):
    begun = await shell.run("echo first; cat; exit 4", yieldMs=1)
    ((job, line),) = begun.began.items()
    assert job in begun.text and "echo first" in line
    assert f"{job}: echo first; cat; exit 4 [Still running.]" == (await shell.process("list")).text
    await until(lambda: command_output.size(processes.commands_of(shell.home, SESSION)[0].output))
    await shell.process("poll", job, timeout=0)
    assert (await shell.process("poll", job, timeout=10)).text == "[Still running.]"
    written = await shell.process("write", job, data="second\n", eof=True)
    rest = written.text + await shell.finish(job)
    assert "first" not in rest and "second" in rest and rest.endswith("[Exit code 4.]")
    assert (await shell.process("log", job)).text == "first\nsecond\n[Exit code 4.]"
    with pytest.raises(ClawbusError, match="no more input"):
        await shell.process("write", job, data="late")


async def test_a_background_command_belongs_to_its_session(shell):
    job = await shell.begin(DAEMONS)
    await until((shell.workspace / "ready").exists)
    assert (await shell.process("kill", job, session="agent:main:other")).failed
    assert await processes.stop_all(shell.home, "agent:main:other") == 0
    assert shell.working()
    killed = await shell.process("kill", job)
    assert killed.ended == (job,) and "stopped" in killed.text
    assert shell.working() == []


async def test_background_commands_are_limited_in_number_and_time(shell):
    assert "time limit" in await shell.finish(await shell.begin("sleep 90", timeout=0.1))
    for _ in range(8):
        await shell.begin("sleep 90")
    with pytest.raises(ClawbusError, match="8 background commands"):
        await shell.begin("sleep 90")
    assert (await shell.run("echo foreground")).text == "foreground"
    assert await processes.stop_all(shell.home, SESSION) == 8
    await until(lambda: not shell.working(), timeout=20)


async def test_a_command_whose_monitor_died_is_reported_as_lost(shell):
    job = await shell.begin("touch ready; exec sleep 90")
    await until((shell.workspace / "ready").exists)
    shell.working()[0].parent().kill()
    assert "outcome is unknown" in await shell.finish(job)
    await until(lambda: not shell.working(), timeout=20)
