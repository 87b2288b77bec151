"""Works out what of Clawbus's own a server's program must not read, and how that is hidden on this machine."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.errors import ClawbusError
from clawbus_common.history.backup import layout
from clawbus_common.text.i18n import tr
from clawbus_runner.sandbox.grants import private_paths
from clawbus_runner.sandbox.plan import python_running
from clawbus_runner.workspace.prompt_files import prepare_workspace

if TYPE_CHECKING:
    from clawbus_runner.mcp_client.launcher import Hiding, Method

LAUNCHER = "clawbus_runner.mcp_client.launcher"
# Besides the paths that no grant opens: copies of the config and of the log, and the tokens of devices.
PRIVATE_IN_HOME = (
    "state",
    "logs",
    "config-backups",
    ".git",
    "clawbus.json*",
    ".env*",
    ".clawbus-*",
    f"*{layout.SUFFIX}",
)
MADE_LATER_IN_HOME = ("mcp", "audiences", "projects", "workbench")
MADE_LATER_BY_PROGRAMS = (".cache", ".config", ".local", ".npm")


@cache
def method() -> "Method | None":
    """Tries each method once, and returns the best that works. It blocks."""
    if sys.platform != "linux":
        return None
    trial = subprocess.run(
        python_running(LAUNCHER, "probe"), stdin=subprocess.DEVNULL, capture_output=True, cwd="/"
    )
    methods: dict[bytes, Method] = {b"namespaces\n": "namespaces", b"landlock\n": "landlock"}
    return methods.get(trial.stdout)


def hidden_paths(live: LiveConfig) -> list[Path]:
    """Returns the real paths of the config, the keys and the log, and of their copies."""
    root = live.home.root.resolve()
    found = (Path(os.path.realpath(path)) for pattern in PRIVATE_IN_HOME for path in root.glob(pattern))
    return sorted({*found, *_named_secrets(live)} - {root})


def _named_secrets(live: LiveConfig) -> list[Path]:
    """Returns the secrets that the config or a symlink may put outside the home."""
    paths = [*private_paths(live.home), *live.files]
    backups = live.home.resolve(live.current.backup.folder)
    with suppress(OSError):
        entries = [path for path in backups.iterdir() if not path.name.startswith(".")]
        made = [path for path in entries if path.name.endswith(layout.SUFFIX)]
        # A folder that also holds the user's own files stays open.
        paths += [backups] if made == entries else made
    return [Path(os.path.realpath(path)) for path in paths]


def view_of(live: LiveConfig) -> object:
    """Returns a value that changes when a running program would miss a workspace, or could see a secret."""
    config, root = live.current, live.home.root.resolve()
    workspaces = [config.workspace(live.home, agent) for agent in config.agents.all]
    watched = [path for path in workspaces if path.is_relative_to(root)]
    watched += [path for path in _named_secrets(live) if not path.is_relative_to(root)]
    return {path: path.stat().st_ino for path in watched if os.path.exists(path)}  # noqa: PTH110 - never raises


def make_open_folders(live: LiveConfig) -> None:
    """Makes the home's folders that programs may use, since they see only those that exist when they start."""
    for agent in live.current.agents.all:
        with suppress(ClawbusError):
            prepare_workspace(live.current, live.home, agent)
    for name in MADE_LATER_IN_HOME:
        with suppress(OSError):
            (live.home.root / name).mkdir(mode=0o700, exist_ok=True)


def launcher_for(live: LiveConfig, variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Returns the words to put before a program's command line, and the variables that it then needs. It blocks."""
    if not (found := method()):
        return [], {}
    hidden, extra = hidden_paths(live), {}
    if found == "landlock":
        # Landlock lets nothing be made directly in a folder that is above a hidden one.
        if _is_above(users_home := Path(variables.get("HOME", "/")), hidden):
            for name in MADE_LATER_BY_PROGRAMS:
                with suppress(OSError):
                    (users_home / name).mkdir(mode=0o700, exist_ok=True)
        if _is_above(Path(variables.get("TMPDIR") or tempfile.gettempdir()), hidden):
            (own := live.home.root / "mcp" / "tmp").mkdir(parents=True, exist_ok=True)
            extra["TMPDIR"] = str(own)
    hiding: Hiding = {
        "method": found,
        "home": str(live.home.root.resolve()),
        "hidden": list(map(str, hidden)),
    }
    return [*python_running(LAUNCHER), json.dumps(hiding)], extra


def shortfall(settings: McpServer, live: LiveConfig) -> str | None:
    """Tells the owner what a server's program can read that it should not, or cannot do that it could. It blocks."""
    if not (settings.command and settings.confined):
        return None
    if not method():
        return tr(
            "Its program can read Clawbus's config, keys and log, since this system has neither "
            "user namespaces nor Landlock of Linux 5.19 or newer."
        )
    if method() == "landlock" and _is_above(Path.home(), hidden_paths(live)):
        return tr(
            "This system refuses user namespaces, so its program cannot make or replace files directly in {folder}. "
            "It can in the folders that are there.",
            folder=Path.home(),
        )
    return None


def _is_above(folder: Path, hidden: list[Path]) -> bool:
    return any(path.is_relative_to(folder.resolve()) for path in hidden)
