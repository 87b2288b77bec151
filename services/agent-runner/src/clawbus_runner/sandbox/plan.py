"""What a runner tells a monitor. The monitor imports this, so it uses no third-party package."""

import sys
from pathlib import Path
from typing import TypedDict

import clawbus_common


class SandboxPolicy(TypedDict):
    """What a confined command may reach. All paths are real, but for /proc/self."""

    readable: list[str]
    writable: list[str]
    network: bool
    landlock: int
    """The version of Landlock to use; 0 on macOS."""


class GitAccess(TypedDict):
    """How a command's git gets the owner's credentials, and what may run meanwhile."""

    programs: list[str] | None
    """If set, nothing but these and the stub may be started."""
    stub: list[str]
    owner_environment: dict[str, str] | None
    """If set, credentials are looked up, and ssh is run, in it."""


class CommandPlan(TypedDict):
    """All that a monitor needs to run one command. Without a `policy`, it is not confined."""

    folder: str
    """The command's folder in the home."""
    argv: list[str]
    workdir: str
    environment: dict[str, str]
    seconds: float
    takes_input: bool
    secrets: list[str]
    policy: SandboxPolicy | None
    git: GitAccess


def python_running(module: str, function: str = "main") -> list[str]:
    """Returns the command line that runs a function, ignoring the environment and the current folder."""
    roots = [str(Path(__file__).parents[2]), str(Path(clawbus_common.__file__).parents[1])]
    code = f"import sys; sys.path += {roots!a}; import {module} as m; m.{function}()"
    return [sys.executable, "-I", "-S", "-X", "utf8", "-c", code]
