"""Commands in whole turns, with the owner answering over HTTP."""

import re

import pytest

from tests.fakes.git_server import PASSWORD, git, git_server
from tests.fakes.provider import API_KEY, call
from tests.support.commands import working_in
from tests.support.harness import TOKEN, until

SERVICE_KEY = "service-key-0123456789"


@pytest.fixture
def set_variables(gateway):
    file = gateway.home.env_file
    before = file.read_text() if file.exists() else ""
    yield lambda **values: file.write_text(before + "".join(f"\n{k}={v}\n" for k, v in values.items()))
    file.write_text(before)


def approval(question, verdict):
    found = re.search(r"/approve \w+", question)
    assert found, question
    return f"{found[0]} {verdict}"


async def everything_kept(gateway):
    requests = [request.body for request in gateway.provider.requests]
    return f"{await gateway.records()} {requests} {gateway.output}"


async def test_clone_edit_build_commit_and_push_take_two_approvals(gateway, user, tmp_path, set_variables):
    async with git_server(tmp_path / "server") as server:
        (tmp_path / "gitconfig").write_text(server.owners_config)
        set_variables(GIT_CONFIG_GLOBAL=tmp_path / "gitconfig", GIT_CONFIG_NOSYSTEM=1)
        gateway.new_agent()
        credentials = {"gitCredentials": True}
        gateway.provider.play(
            call("exec", command=f"git clone {server.url}", needs=credentials),
            call("edit", path="project/hello.c", oldText='"hello"', newText='"你好"'),
            call("exec", command="make -s && ./hello", workdir="project"),
            call("exec", command="git commit -qam 'Greet in Chinese'", workdir="project"),
            call("exec", command="git push origin main", workdir="project", needs=credentials),
            "Pushed.",
        )
        first = await gateway.ask("Make the project greet in Chinese.", user=user)
        assert f"git clone {server.url}" in first
        second = await gateway.ask(approval(first, "once"), user=user)
        assert "git push origin main" in second
        assert await gateway.ask(approval(second, "always"), user=user) == "Pushed."
        assert gateway.provider.requests[-1].results[2] == "你好"
        assert git(server.repository, "log", "-1", "--format=%an: %s", "main") == "主人: Greet in Chinese"

        gateway.provider.play(call("exec", command="git push", workdir="project"), "Nothing new.")
        assert await gateway.ask("Push again.", user=user) == "Nothing new."
        assert gateway.provider.requests[-1].results == ["Everything up-to-date"]
    assert PASSWORD not in await everything_kept(gateway)


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_a_printed_environment_leaves_no_secret_anywhere(gateway, user, set_variables, mode):
    set_variables(SERVICE_API_KEY=SERVICE_KEY)
    gateway.new_agent(tools={"exec": {"mode": mode}})
    command = "env | grep -e ^PATH= -e SERVICE -e CLAWBUS; cat ../clawbus.json ../run/bus.token"
    (result,) = await gateway.use_tools(("exec", {"command": command}), user=user)
    assert "PATH=" in result
    assert ("SERVICE_API_KEY=[redacted]" in result) == (mode == "full")
    kept = await everything_kept(gateway)
    assert not any(
        key in kept for key in (SERVICE_KEY, API_KEY, TOKEN, gateway.home.bus_token_file.read_text())
    )


async def test_stop_ends_a_background_command(gateway, user):
    workspace = gateway.new_agent()
    command = "echo > ready; exec sleep 90"
    await gateway.use_tools(("exec", {"command": command, "background": True}), user=user)
    await until((workspace / "ready").exists)
    (sleeper,) = working_in(workspace)
    await gateway.ask("/stop", user=user)
    await until(lambda: not sleeper.is_running(), timeout=20)
