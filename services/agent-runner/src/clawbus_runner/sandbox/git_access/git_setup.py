"""Sets git up for a command: who commits, how it gets credentials, and what a repository may not change."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from clawbus_runner.sandbox.git_access import git_stub

STUB = Path(git_stub.__file__).resolve()
PYTHON = Path(sys.executable).resolve()
STUB_NEEDS = (STUB, PYTHON, Path(sys.base_prefix, sys.platlibdir).resolve())

NO_PLANTED_PROGRAMS = [
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("core.askPass", ""),
    ("protocol.ext.allow", "never"),
]
_PREFERENCES = r"user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)"
_ROUTES = r"http\.(.*\.)?proxy"


def new_stub() -> list[str]:
    """The last word is unknown beforehand, so a repository cannot name the stub as one of its filters."""
    return [str(PYTHON), "-I", "-S", str(STUB), secrets.token_hex(8)]


def through_stub(stub: list[str]) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """Settings and variables. The empty helper drops those that came before."""
    settings = [("credential.helper", ""), ("credential.helper", f"!{shlex.join(stub)} credential")]
    return settings, {"GIT_SSH_COMMAND": f"{shlex.join(stub)} ssh", "GIT_SSH_VARIANT": "ssh"}


def overriding(settings: list[tuple[str, str]], environment: dict[str, str]) -> dict[str, str]:
    """Variables that win over every config file, added to those of the kind that are already set."""
    count = environment.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))} if settings else {}
    for index, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def user_config(owners: dict[str, str], agent_name: str, *, network: bool) -> str:
    """A ~/.gitconfig with the owner's name and habits, and nothing that holds a secret or runs a program."""
    wanted = f"^({_PREFERENCES}|{_ROUTES})$" if network else f"^({_PREFERENCES})$"
    listed = _ask(["config", "--global", "--includes", "-z", "--get-regexp", wanted], owners)
    settings = [("user.name", agent_name), ("user.email", "clawbus@localhost"), ("safe.directory", "*")]
    settings += [entry.partition("\n")[::2] for entry in listed.split("\0") if entry]
    lines = []
    for key, value in settings:
        path, _, name = key.rpartition(".")
        section, _, subsection = path.partition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n{name} = {_quoted(value)}\n")
    return "".join(lines)


def own_programs(environment: dict[str, str]) -> list[str]:
    """Git's compiled programs. Its scripts run whatever their arguments and the config say."""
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
