import os
import shutil
from contextlib import suppress

import psutil
import pytest

from tests.support.descendants import adopting_orphans, started_here
from tests.system.deployment.shell import CHECKOUT, run


def processes_of(clawbus):
    """The broker has no environment, but its arguments name the home."""
    home, found = str(clawbus.home.root), []
    for process in started_here():
        with suppress(psutil.Error):
            if process.environ().get("CLAWBUS_HOME") == home or home in " ".join(process.cmdline()):
                found.append(process.cmdline())
    return found


@pytest.mark.timeout(600)
async def test_start_answers_from_any_folder_and_leaves_nothing_running(clawbus, tmp_path):
    seen = []

    def answer(request):
        seen.extend(processes_of(clawbus))
        return f"echo: {request.text}"

    clawbus.provider.script = answer
    (tmp_path / "start").symlink_to(CHECKOUT / "scripts" / "start")
    with adopting_orphans():
        result = await run(clawbus, "./start", "-m", "two  words, $HOME and 你好", cwd=tmp_path)

    assert (result.code, result.out) == (0, "echo: two  words, $HOME and 你好\n"), result.err
    assert any(command[0].endswith("nats-server") for command in seen)
    assert processes_of(clawbus) == []


async def test_start_passes_on_a_failure(clawbus):
    clawbus.home.config_file.write_text("{broken")
    result = await run(clawbus, CHECKOUT / "scripts" / "start", "-m", "Hello")
    assert (result.code, result.out) == (1, "")
    assert "is not valid JSON5" in result.err


FAKE_DOCKER = """#!/bin/sh
case "$2" in
    version) echo "$VERSION" ;;
    ps) printf %s "$BRIDGE" ;;
    *) printf '%s|' "$PWD" "$@"; exit 3 ;;
esac
"""


@pytest.fixture
def fake_docker(clawbus, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, text in (("docker", FAKE_DOCKER), ("docker-compose", "#!/bin/sh\necho 1.29.2\n")):
        (folder / name).write_text(text)
        shutil.copymode(CHECKOUT / "scripts" / "clawbus", folder / name)
    clawbus.env["PATH"] = f"{folder}{os.pathsep}{clawbus.env['PATH']}"


@pytest.mark.parametrize(
    ("bridge", "way_in"),
    [("a1b2", "exec|-T|terminal-bridge"), ("", "--progress|quiet|run|--rm|--no-deps|-T|init")],
    ids=["stack up", "stack down"],
)
async def test_clawbus_hands_its_arguments_to_the_stack(clawbus, fake_docker, tmp_path, bridge, way_in):
    clawbus.env |= {"VERSION": "v2.100.0", "BRIDGE": bridge}
    result = await run(clawbus, CHECKOUT / "scripts" / "clawbus", "chat", "-m", "two words", cwd=tmp_path)
    assert (result.code, result.out) == (3, f"{CHECKOUT}|compose|{way_in}|clawbus|chat|-m|two words|")


async def test_clawbus_names_a_compose_that_is_too_old(clawbus, fake_docker):
    clawbus.env["VERSION"] = "2.9.0"
    result = await run(clawbus, CHECKOUT / "scripts" / "clawbus", "sessions", "list")
    assert result.code == 1
    assert "needs Docker Compose 2.24 or newer" in result.err
