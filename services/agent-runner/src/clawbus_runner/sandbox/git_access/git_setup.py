"""Sets git up for a command: who commits, how it gets credentials, and what a repository may not change."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from clawbus_runner.sandbox.git_access import git_stub

STUB = Path(git_stub.__file__).resolve()
PYTHON = Path(sys.executable).resolve()
STUB_NEEDS = (STUB, PYTHON, Path(sys.base_prefix, sys.platlibdir).resolve())
KEPT_SECONDS = 10
"""How long the owner's settings are remembered, since asking git for each command would slow it."""

NO_PLANTED_PROGRAMS = [
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("core.askPass", ""),
    ("protocol.ext.allow", "never"),
]
# Before version 2.32, git does not know this variable. Such a config can then do no more than a repository's.
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull}
_PREFERENCES = r"user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)"
_ROUTES = r"http\.(.*\.)?proxy"


def new_stub() -> list[str]:
    """Returns the command line of `git_stub`.

    Its last word is random, so that a repository cannot name the stub as one of its filters.
    """
    return [str(PYTHON), "-I", "-S", str(STUB), secrets.token_hex(8)]


def through_stub(stub: list[str]) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """Returns the settings and variables that send git's credentials and ssh through the stub.

    The empty helper drops those that came before.
    """
    settings = [("credential.helper", ""), ("credential.helper", f"!{shlex.join(stub)} credential")]
    return settings, {"GIT_SSH_COMMAND": f"{shlex.join(stub)} ssh", "GIT_SSH_VARIANT": "ssh"}


def overriding(settings: list[tuple[str, str]], environment: dict[str, str]) -> dict[str, str]:
    """Returns variables that give git settings which win over every config file, after any that are set."""
    count = environment.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))} if settings else {}
    for index, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def system_config(owner_variables: dict[str, str], agent_name: str, *, network: bool) -> str:
    """Returns git's settings for commands: the owner's name and habits, and nothing that runs a program.

    They stand in for the system's, so that the agent's own ~/.gitconfig comes on top.
    """
    wanted = f"^({_PREFERENCES}|{_ROUTES})$" if network else f"^({_PREFERENCES})$"
    file = Path(owner_variables.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig")
    version = (os.path.exists(file) and file.stat().st_mtime_ns, time.monotonic() // KEPT_SECONDS)  # noqa: PTH110
    listed = _owners_settings(wanted, frozenset(owner_variables.items()), version)
    settings = [
        ("include.path", "/etc/gitconfig"),
        ("user.name", agent_name),
        ("user.email", "clawbus@localhost"),
        ("safe.directory", "*"),
    ]
    settings += [entry.partition("\n")[::2] for entry in listed.split("\0") if entry]
    lines = []
    for key, value in settings:
        path, _, name = key.rpartition(".")
        section, _, subsection = path.partition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n{name} = {_quoted(value)}\n")
    return "".join(lines)


@lru_cache(maxsize=8)
def _owners_settings(wanted: str, variables: frozenset[tuple[str, str]], _version: object) -> str:
    return _ask(["config", "--global", "--includes", "-z", "--get-regexp", wanted], dict(variables))


def own_programs(environment: dict[str, str]) -> list[str]:
    """Returns git's compiled programs. Its scripts are left out: they run whatever the config says."""
    folder = _ask(["--exec-path"], environment).strip()
    names = ("git", "git-remote-http", "git-remote-https", "git-upload-pack", "git-receive-pack")
    on_path = shutil.which("git", path=environment["PATH"])
    return [*filter(None, [on_path]), *(f"{folder}/{name}" for name in names)]


def _ask(arguments: list[str], environment: dict[str, str]) -> str:
    with suppress(FileNotFoundError):
        done = subprocess.run(
            ["git", *arguments], env=environment, cwd="/", stdin=subprocess.DEVNULL, capture_output=True
        )
        return done.stdout.decode(errors="replace")
    return ""


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
