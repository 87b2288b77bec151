"""Which folder is asked for, and which commands get what a task was granted."""

import pytest

from clawbus_common.events.base import Audience
from clawbus_common.events.grants import Grant
from clawbus_common.home.files import Folders
from clawbus_runner.core.approvals import saved_grants
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.grants import as_config, combined
from clawbus_runner.sandbox.workbench.abilities import Abilities
from clawbus_runner.tools.builtin import exec_permission
from clawbus_runner.tools.builtin.exec_permission import ExecArguments, held_grants
from clawbus_runner.tools.builtin.folder_permission import folder_permission
from clawbus_runner.tools.tool import ToolError
from tests.support.commands import Shell

FILES = (
    *(".git/HEAD", "notes.txt", ".ssh/config", "Documents/tax/2026.txt"),
    *("code/shop/.git/HEAD", "code/shop/web/package.json", "code/shop/web/src/a.js", "code/shop/lib/.git"),
    *("code/tool/pyproject.toml", "code/tool/src/a.py"),
)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """An owner whose home folder is itself a repository, as with dotfiles."""
    monkeypatch.setattr(readable_paths, "landlock_version", lambda: 6)
    monkeypatch.setattr(exec_permission, "abilities", lambda: Abilities(True, True, True, True))
    shell = Shell(tmp_path)
    monkeypatch.setenv("HOME", str(shell.outside))
    for name in FILES:
        (shell.outside / name).parent.mkdir(parents=True, exist_ok=True)
        (shell.outside / name).touch()
    return shell


def asks(shell, path, *, writing=True, **changes):
    return folder_permission("write", [path], shell.context(**changes), writing=writing)


@pytest.mark.parametrize(
    ("path", "folder"),
    [
        ("code/shop/web/src/a.js", "code/shop"),
        ("code/shop/lib/a.c", "code/shop"),
        ("code/shop/new/deep/a", "code/shop"),
        ("code/tool/src/a.py", "code/tool"),
        ("code/fresh/src/a.py", "code/fresh"),
        ("Documents/tax/2026.txt", "Documents/tax"),
        ("Documents", "Documents"),
    ],
)
def test_a_path_asks_for_its_project(shell, path, folder):
    assert asks(shell, f"~/{path}").grant == Grant(folders=(str(shell.outside / folder),))


@pytest.mark.parametrize("path", ["notes.txt", ".ssh/config"])
def test_a_file_in_a_broad_folder_is_asked_for_alone(shell, path):
    assert asks(shell, f"~/{path}").grant == Grant(files=(str(shell.outside / path),))


@pytest.mark.parametrize("path", ["~", "~/.ssh", "/", "../.env", "../log/x", "/proc/self/environ"])
def test_no_question_where_a_grant_must_not_help(shell, path):
    with pytest.raises(ToolError, match="outside the workspace"):
        asks(shell, path)


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("mkdir -p ~/code/blog && cd ~/code/blog && git init", "code/blog"),
        ('git clone https://example.org/a "$HOME/code/a"', "code/a"),
        ("cp report.pdf ~/Documents/", "Documents"),
        ("ls ~/Documents/tax/*.txt", "Documents/tax"),
        ("mkdir -p ~/venvs/a ~/.ssh/b", None),
        ("mkdir a\necho ~/code/x 'see ~/Documents'", None),
        ("cat > a <<END\nmkdir ~/code/x\nEND", None),
    ],
)
def test_a_command_does_not_take_its_own_home_for_the_owners(shell, command, folder):
    (shell.root / "own/Documents").mkdir(parents=True)
    context = shell.context(folders=Folders(shell.workspace, home=shell.root / "own"))
    permission = exec_permission.permission(ExecArguments(command=command), context)
    assert (permission and permission.grant.folders) == (folder and (str(shell.outside / folder),))


def test_a_planted_symlink_asks_for_nothing(shell):
    (shell.workspace / "report.txt").symlink_to(shell.outside / ".ssh/config")
    assert asks(shell, "report.txt", writing=False) is None


def test_a_guest_and_the_allowlist_mode_ask_for_nothing(shell):
    assert asks(shell, "~/notes.txt", audience=Audience(kind="person", id="telegram:7")) is None
    shell.configure(mode="allowlist")
    assert asks(shell, "~/notes.txt") is None


def test_reading_from_a_missing_folder_troubles_nobody(shell):
    with pytest.raises(ToolError, match="does not exist"):
        asks(shell, "~/code/shpo/a.py", writing=False)


def test_asking_about_every_command_outlasts_a_folders_grant(shell):
    shell.configure(ask="always")
    grant = asks(shell, "~/code/shop/a").grant
    assert not shell.asks("ls", grant).shared
    shell.configure(ask="always", grants=[as_config(each) for each in saved_grants(grant, shared=True)])
    assert shell.asks("ls")


def test_a_command_that_names_a_new_folder_in_the_home_means_the_owners(shell):
    own = shell.root / "own"
    (own / "scratch").mkdir(parents=True)
    context = shell.context(folders=Folders(shell.workspace, home=own))
    meant = [exec_permission.real_path(path, context) for path in ("~/fresh", "~/scratch", "~")]
    assert meant == [shell.outside / "fresh", own / "scratch", own]


def test_nothing_can_be_added_to_a_command_that_may_run_unconfined(shell):
    needs = {"unconfined": True}
    grant = shell.asks("python3", needs=needs).grant
    assert shell.asks("python3", grant, needs=needs) is None
    assert shell.asks("python3 other.py", grant, needs=needs)


def test_hosts_are_asked_for_by_name(shell):
    needs = {"hosts": ["https://API.example.org/v1", "pypi.org"]}
    assert shell.asks("curl x", needs=needs).grant == Grant(prefix="curl", hosts=("api.example.org",))
    assert shell.asks("wget x", Grant(hosts=("*.example.org",)), needs=needs) is None
    assert shell.asks("wget x", Grant(hosts=("example.org",)), needs=needs)


@pytest.mark.parametrize(
    ("command", "needs", "given"),
    [
        ("cd a && git -C b push -u origin main", {}, True),
        ("make release", {"gitCredentials": True}, True),
        ("npm test", {}, False),
        ("git commit -m fix", {}, False),
    ],
)
def test_a_tasks_credentials_go_only_where_they_are_wanted(shell, command, needs, given):
    arguments = ExecArguments.model_validate({"command": command, "needs": needs})
    held = held_grants(arguments, shell.context(grants=(Grant(network=True, git_credentials=True),)))
    assert combined([grant for grant in held if grant.prefix]).git_credentials == given
    assert combined(held).git_credentials == given
