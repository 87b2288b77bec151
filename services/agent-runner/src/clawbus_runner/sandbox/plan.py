"""What a runner tells a keeper. One starts for every command, so it imports no third-party package."""

import sys
from pathlib import Path
from typing import TypedDict

import clawbus_common


class Walls(TypedDict):
    """All paths are real, but for /proc/self."""

    readable: list[str]
    writable: list[str]
    network: bool
    landlock: int
    """The version of Landlock to use; 0 on macOS."""


class GitAccess(TypedDict):
    programs: list[str] | None
    """If set, nothing but these and the stub may be started."""
    stub: list[str]
    owner_environment: dict[str, str] | None
    """If set, credentials are looked up, and ssh is run, in it."""


class Plan(TypedDict):
    job: str
    argv: list[str]
    workdir: str
    environment: dict[str, str]
    seconds: float
    takes_input: bool
    secrets: list[str]
    walls: Walls | None
    git: GitAccess


def python_running(module: str, function: str = "main") -> list[str]:
    """The command line for a function of this package, deaf to the environment and the current folder."""
    roots = [str(Path(__file__).parents[2]), str(Path(clawbus_common.__file__).parents[1])]
    code = f"import sys; sys.path += {roots!a}; import {module} as m; m.{function}()"
    return [sys.executable, "-I", "-S", "-X", "utf8", "-c", code]
