"""When a command asks for a grant, and for which."""

import pytest

from clawbus_common.events.grants import Grant
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.grants import describe
from clawbus_runner.tools.builtin.exec import EXEC, PROCESS
from tests.support.commands import Shell

NETWORK = {"network": True}


PUSH = Grant(prefix="git push", network=True, git_credentials=True)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """A home on a system that can confine commands. Finding that out would start a process."""
    monkeypatch.setattr(readable_paths, "landlock_version", lambda: 6)
    return Shell(tmp_path)


@pytest.mark.parametrize(
    ("command", "prefix"),
    [
        ("git push origin main", "git push"),
        (" pip  install '中文 包'\n", "pip install"),
        ('curl -H "Key: $KEY" localhost', "curl"),
        ("python script.py", "python script.py"),
        ("bash build now", "bash build now"),
        ("uv run tool", "uv run tool"),
        ("cd a && git push", "cd a && git push"),
    ],
)
def test_the_offered_prefix_covers_the_command(shell, command, prefix):
    permission = shell.asks(command, needs=NETWORK)
    assert (permission.command, permission.grant) == (command, Grant(prefix=prefix, network=True))
    assert shell.asks(command, permission.grant, needs=NETWORK) is None


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"git push{joint}id"
            for joint in (";", " && ", " || ", " | ", " & ", "\n", " > ", " < ", "\r", "")
        ),
        "git push $(id)",
        'git push "`id`"',
        "git push <(id)",
        "git push ${a:=$(id)}",
        "git push $[a]",
        "git push #'\nid\n'",
        "git push $'\\'' ; id #'",
        'git push "\\"" ; id #"',
        "git push '",
        pytest.param("git push " + '$name"$name" ' * 5000 + "|", id="long"),
        "PATH=. git push",
        "./git push",
        "git -c alias.push=id push",
    ],
)
def test_a_prefix_does_not_cover_what_is_chained_or_slipped_in(shell, command):
    assert shell.asks(command, PUSH, needs=NETWORK)


def test_variables_and_the_folder_are_shown_and_variables_end_the_prefix(shell):
    permission = shell.asks("git push", PUSH, needs=NETWORK, env={"LD_PRELOAD": "a b"}, workdir="sub")
    assert permission.command == f"export LD_PRELOAD='a b'; git push  # in {shell.workspace}/sub"
    assert describe(permission.grant) == "the network, for exactly this command"


def test_a_compound_command_is_granted_as_exactly_that_text(shell):
    grant = shell.asks("make && make upload", needs=NETWORK).grant
    assert shell.asks("make && make upload all", grant, needs=NETWORK)


@pytest.mark.parametrize(
    ("config", "offered", "asks_for_more", "asks_for_nothing"),
    [
        ({}, True, True, False),
        ({"mode": "ask"}, True, True, False),
        ({"mode": "deny"}, False, False, False),
        ({"mode": "allowlist"}, True, False, False),
        ({"security": "allowlist", "ask": "on-miss", "host": "gateway"}, True, True, False),
        ({"security": "allowlist", "ask": "off"}, True, False, False),
        ({"security": "full", "ask": "off"}, True, False, False),
        ({"ask": "always"}, True, True, True),
    ],
)
def test_openclaws_modes(shell, config, offered, asks_for_more, asks_for_nothing):
    shell.configure(**config)
    assert EXEC.available(shell.context()) == PROCESS.available(shell.context()) == offered
    assert bool(shell.asks("ls", elevated=True)) == asks_for_more
    assert bool(shell.asks("ls")) == asks_for_nothing
