"""What a runner tells a monitor. The monitor imports this, so it uses no third-party package."""

import sys
from pathlib import Path
from typing import Literal, TypedDict

import clawbus_common

Isolation = Literal["namespaces", "container", "none"]
"""What gives a command a /tmp, a process table and a loopback that are not the host's."""


class BrokerPolicy(TypedDict):
    """Whose sockets and processes a command may reach."""

    roster: str
    """The folder in which the monitors of this agent's commands find each other."""
    addresses: list[str]
    """Where the agent's servers listen, whatever they ask for. Empty where the loopback is not the host's."""
    proxy: str
    """The proxy's socket."""


class SandboxPolicy(TypedDict):
    """What a confined command may reach. All paths are real, but for /proc/self."""

    readable: list[str]
    writable: list[str]
    network: bool
    """It has the host's network."""
    landlock: int
    """The version of Landlock to use; 0 on macOS."""
    isolation: Isolation
    tmp: str
    """The folder that it has as /tmp, in namespaces."""
    aliases: dict[str, str]
    """The host's symlinks that lead to readable paths, such as /bin, each with its target."""
    shared: bool
    """It may use the workbench's Unix sockets, and other commands may signal it."""
    most_processes: int
    broker: BrokerPolicy | None
    """Set where its network is neither granted nor in a namespace of its agent's own."""


def bare_policy(readable: list[str], landlock: int) -> SandboxPolicy:
    """Returns the policy of a trial, which allows nothing but to read some paths."""
    return SandboxPolicy(
        readable=readable,
        writable=[],
        network=False,
        landlock=landlock,
        isolation="none",
        tmp="",
        aliases={},
        shared=False,
        most_processes=0,
        broker=None,
    )


class GitAccess(TypedDict):
    """How a command's git gets the owner's credentials, and what may run meanwhile."""

    programs: list[str] | None
    """If set, nothing but these and the stub may be started."""
    stub: list[str]


class CommandPlan(TypedDict):
    """All that a monitor needs to run one command. Without a `policy`, it is not confined."""

    folder: str
    """The command's folder in the home."""
    argv: list[str]
    workdir: str
    environment: dict[str, str]
    seconds: float
    takes_input: bool
    terminal: bool
    daemons: Literal["end", "task", "stay"]
    """What it leaves running ends with it, ends with its task, or stays."""
    links: dict[str, str]
    """Symlinks to make before it starts, each with its target."""
    lasting_home: str | None
    """Set if the command has a new HOME. The work that it leaves there is moved to this one."""
    secrets: list[str]
    policy: SandboxPolicy | None
    git: GitAccess


def python_running(module: str, function: str = "main") -> list[str]:
    """Returns the command line that runs a function, ignoring the environment and the current folder."""
    roots = [str(Path(__file__).parents[2]), str(Path(clawbus_common.__file__).parents[1])]
    code = f"import sys; sys.path += {roots!a}; import {module} as m; m.{function}()"
    return [sys.executable, "-I", "-S", "-X", "utf8", "-c", code]
