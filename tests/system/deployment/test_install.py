"""`uv tool install` resolves its own dependencies and sees only what was packaged."""

import shutil
import subprocess

import pytest

from tests.support.harness import until
from tests.system.deployment.shell import CHECKOUT, find_tool, run


def snapshot_as_repository(folder):
    """The work tree as a commit would have it, so that changes are tested before they are committed."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Snapshot"]):
        subprocess.run([*git, *words], cwd=folder, check=True)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", ["wheel", "git"])
async def test_an_installed_tool_serves_without_the_checkout(clawbus, tmp_path, monkeypatch, kind):
    uv, source = find_tool("uv", "uv"), tmp_path / "source"
    monkeypatch.chdir(tmp_path)
    snapshot_as_repository(source)
    clawbus.env |= {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    if kind == "wheel":
        built = await run(clawbus, uv, "build", "--out-dir", tmp_path / "dist", source)
        assert built.code == 0, built.err
        [package] = (tmp_path / "dist").glob("*.whl")
    else:
        package = f"git+{source.as_uri()}"
    installed = await run(clawbus, uv, "tool", "install", package)
    assert installed.code == 0, installed.err
    shutil.rmtree(source)

    command = tmp_path / "bin" / "clawbus"
    with pytest.MonkeyPatch.context() as elsewhere:
        elsewhere.setitem(clawbus.env, "CLAWBUS_HOME", str(tmp_path / "new-home"))
        made = await run(clawbus, command, "init")
        assert made.code == 0, made.err
        assert (tmp_path / "new-home" / "workspace" / "AGENTS.md").read_text()

    gateway = await clawbus.spawn(command, "gateway", "run")
    await until(lambda: "Ready: " in clawbus.output or gateway.returncode is not None, timeout=300)
    assert await clawbus.ask("Hello", user="ada") == "echo: Hello"
    [session] = (await run(clawbus, command, "sessions", "list", "--json")).json()
    assert session["messages"] == 2
    gateway.terminate()
    assert await gateway.wait() == 0
    shutil.rmtree(tmp_path / "tools")
