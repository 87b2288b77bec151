"""When a command asks, and what a grant then covers."""

import os
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus_common.config import loading
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Audience
from clawbus_common.events.grants import Grant
from clawbus_runner.sandbox import command_prefixes
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.grants import as_config, describe, standing_grants
from clawbus_runner.tools.builtin.exec import EXEC, PROCESS
from tests.fakes.git_server import PASSWORD, git, git_server
from tests.support.commands import API_KEY, python, refused, script

NETWORK = {"network": True}
CREDENTIALS = {"gitCredentials": True}
PUSH = Grant(prefix="git push", network=True, git_credentials=True)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*"a'\"\\#;&|()`中=\n  ", "' ;'", '"#\n"']),
        max_size=6,
    )
)
def test_bash_reads_a_simple_command_as_the_same_words(pieces):
    command = "printf '%s\\0' start " + "".join(pieces)
    if found := command_prefixes.words(command):
        printed = subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=True)
        assert printed.stdout.split("\0")[:-1] == found[2:]


async def test_a_call_without_its_grant_is_refused_with_the_grants_spelling(shell):
    with pytest.raises(ClawbusError, match='"prefix": "touch made", "network": true'):
        await shell.run("touch made", needs=NETWORK)
    assert not (shell.workspace / "made").exists()


async def test_a_saved_grant_holds_for_its_agent_without_being_asked_for(shell):
    needs = {"folders": [f"{shell.outside}/新 project"], "env": ["FAKE_API_KEY"], **CREDENTIALS}
    command = f"echo ${{FAKE_API_KEY}} | rev > '{shell.outside}/新 project/key'"
    grant = shell.asks(command, needs=needs).grant
    assert all(
        word in describe(grant) for word in ("network", "git credentials", "新 project", "FAKE_API_KEY")
    )
    shell.configure(
        agents=[{"id": "main", "tools": {"exec": {"grants": [as_config(grant)]}}}, {"id": "other"}]
    )
    config = shell.context().config.current
    assert [standing_grants(config, shell.home, agent) for agent in config.agents.all] == [(grant,), ()]
    assert shell.asks(command, needs=needs) is None
    assert not (await shell.run(command, needs=needs)).failed
    assert not (await shell.run(command)).failed
    assert (shell.outside / "新 project/key").read_text().strip() == API_KEY[::-1]


async def test_a_granted_folder_has_its_usual_place_under_the_tilde(shell, monkeypatch):
    monkeypatch.setenv("HOME", str(shell.outside))
    (shell.outside / "private").touch()
    output = await shell.approved("echo x > ~/code/app/file; ls ~", needs={"folders": ["~/code/app"]})
    assert output.text == "code" and (shell.outside / "code/app/file").read_text() == "x\n"


async def test_an_outside_workdir_asks_for_that_folder_and_an_inside_one_for_nothing(shell):
    assert shell.asks("ls", needs={"folders": [".", "sub"], "network": False}) is None
    assert not (await shell.approved("touch a; chmod +x a", workdir=str(shell.outside))).failed
    assert os.access(shell.outside / "a", os.X_OK)


@pytest.mark.parametrize(
    "folder", ["/", "../..", "..", "../log", "../run", "../.env", "../clawbus.json", "link"]
)
async def test_no_grant_opens_the_homes_secrets(shell, folder):
    (shell.workspace / "link").symlink_to(shell.home.root)
    assert shell.asks("ls", needs={"folders": [folder]}) is None
    with pytest.raises(ClawbusError, match="Clawbus"):
        await shell.run("ls", needs={"folders": [folder]})
    shell.configure(grants=[{"folders": [str(shell.workspace / folder)]}])
    output = await shell.run("cat ../.env ../clawbus.json ../run/bus.token")
    assert output.text.count("cat: ") == 3


async def test_a_granted_folder_that_becomes_a_symlink_opens_nothing(shell):
    (shell.outside / "file").write_text("private")
    (shell.root / "project").symlink_to(shell.outside)
    shell.configure(grants=[{"folders": [f"{shell.root}/project"]}])
    output = await shell.run(f"cat {shell.outside}/file", Grant(folders=(f"{shell.root}/project",)))
    assert refused(output)


async def test_where_confinement_is_missing_every_command_asks(shell, monkeypatch):
    monkeypatch.setattr(readable_paths, "landlock_version", lambda: None)
    assert shell.asks("ls -l").grant == Grant(prefix="ls -l", unconfined=True)
    with pytest.raises(ClawbusError, match="no confinement"):
        await shell.run("ls -l", Grant(network=True))
    assert not (await shell.approved(f"ls {shell.outside} && ! printenv FAKE_API_KEY")).failed


@pytest.mark.parametrize("kind", ["person", "group"])
async def test_only_the_owner_has_commands(shell, kind):
    shell.configure(mode="full")
    context = shell.context(audience=Audience(kind=kind, id="telegram:7"))
    assert not EXEC.available(context) and not PROCESS.available(context)
    with pytest.raises(ClawbusError, match="not available"):
        await shell.run("true", context=context)


@pytest.fixture
async def server(shell):
    """The workspace is a clone with one commit to push."""
    async with git_server(shell.root / "server") as server:
        shell.git_config.write_text(server.owners_config)
        git(shell.workspace, "clone", "-q", str(server.repository), ".")
        git(shell.workspace, "remote", "set-url", "origin", server.url)
        git(shell.workspace, "commit", "-q", "--allow-empty", "-m", "Pushed")
        yield server


def pushed(server):
    return git(server.repository, "log", "-1", "--format=%s", "main") == "Pushed"


async def test_pushing_takes_the_credentials_grant(shell, server):
    assert (await shell.approved("git push", needs=NETWORK)).failed and not pushed(server)
    output = await shell.approved("cd . && git push -u origin main 2>&1", needs=CREDENTIALS)
    assert pushed(server), output.text


@pytest.mark.parametrize(
    "plant",
    [
        "cp planted .git/hooks/pre-push; cp planted .git/hooks/reference-transaction",
        "mkdir h; cp planted h/pre-push; git config core.hooksPath h",
        "git config credential.helper '!./planted'",
        "git config core.askPass ./planted; git config core.fsmonitor ./planted",
        "echo '[credential]' > more; echo 'helper = !./planted' >> more; git config include.path ../more",
        "git config credential.helper 'store --file ran'",
        "mkdir bin; for name in git bash git-remote-http; do cp planted bin/$name; cp planted $name; done",
    ],
)
async def test_a_granted_push_runs_nothing_from_the_workspace(shell, server, monkeypatch, plant):
    monkeypatch.setitem(
        loading.STARTING_ENVIRONMENT, "PATH", f"{shell.workspace}/bin:.::{os.environ['PATH']}"
    )
    script(shell.workspace / "planted", "echo > ran")
    assert not (await shell.run(plant)).failed
    output = await shell.run("git push", PUSH)
    assert pushed(server), output.text
    assert not (shell.workspace / "ran").exists()


@pytest.mark.parametrize(
    ("plant", "command"),
    [
        ("git config gpg.program ./planted", "git commit -S --allow-empty -m x"),
        ("git config filter.a.clean ./planted; echo '* filter=a' > .gitattributes", "git add ."),
        ("true", "git push --receive-pack=./planted ."),
        (
            "git init -q --bare b; cp planted b/hooks/pre-receive; ln -s ../ran b/ran",
            "git push b",
        ),
    ],
)
async def test_git_starts_no_other_program_while_it_has_credentials(shell, server, plant, command):
    script(shell.workspace / "planted", "echo > ran")
    await shell.run(plant)
    output = await shell.run(command, Grant(prefix="git", network=True, git_credentials=True))
    assert "only git may run" in output.text
    assert not (shell.workspace / "ran").exists()
    await shell.run(f"echo >> planted; {command}")
    assert (shell.workspace / "ran").exists()


@pytest.mark.parametrize(
    "setting", ["http.sslVerify false", "remote.origin.proxy ''", "http.{url}.sslCAInfo ca"]
)
async def test_a_repository_that_could_divert_credentials_gets_none(shell, server, setting):
    await shell.run("git config " + setting.format(url=server.url))
    output = await shell.run("git push", PUSH)
    assert "could divert them" in output.text and not pushed(server)


async def test_a_supplied_password_is_not_shown_and_its_store_stays_closed(shell, server):
    command = f"echo url={server.url} | git credential fill; cat {shell.root}/server/credentials"
    output = await shell.approved(command, needs=CREDENTIALS)
    assert "password=[redacted]" in output.text and refused(output)
    assert PASSWORD not in output.text


async def test_ssh_runs_outside_and_only_for_gits_own_services(shell, server, monkeypatch):
    ssh = f'echo "$@" >> {shell.root}/calls && shift $(($# - 1)) && sh -c "$1"'
    script(shell.outside / "ssh", ssh)
    monkeypatch.setitem(loading.STARTING_ENVIRONMENT, "PATH", f"{shell.outside}:{os.environ['PATH']}")
    url = f"ssh://git@example.invalid:2222{server.repository}"
    output = await shell.run(f"git push {url} main", PUSH)
    assert pushed(server), output.text
    assert not (await shell.approved(f"git ls-remote {url}", needs=CREDENTIALS)).failed
    for arguments in ("host id", "-oProxyCommand=id " + shlex.quote("git-upload-pack 'a'")):
        output = await shell.approved(f'eval "$GIT_SSH_COMMAND" {shlex.quote(arguments)}', needs=CREDENTIALS)
        assert "only for git's own" in output.text
    calls = (shell.root / "calls").read_text().splitlines()
    assert (
        len(calls) == 2 and f"-p 2222 git@example.invalid git-receive-pack '{server.repository}'" in calls[0]
    )


async def test_the_proxy_comes_with_the_network(shell):
    shell.variables["ALL_PROXY"] = "socks5://proxy.invalid"
    shell.configure()
    show = python("print(os.environ.get('ALL_PROXY'))")
    assert (await shell.run(show)).text == "None"
    assert (await shell.approved(show, needs=NETWORK)).text == shell.context().config.environment["ALL_PROXY"]
