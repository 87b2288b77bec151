"""The prompt's lines on the machine. They name no task's grants, so they stay the same between turns."""

import platform
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

from clawbus_runner.sandbox.grants import combined, output_folders, standing_grants
from clawbus_runner.sandbox.workbench.abilities import abilities
from clawbus_runner.tools.builtin.exec_permission import is_unconfined, mode_of
from clawbus_runner.tools.tool import Scope

MOST_LISTED = 12


def machine_lines(scope: Scope, tools: Collection[str]) -> str:
    """Says what system this is, what is granted and what is limited. Only the owner's sessions are told."""
    has_commands = "exec" in tools
    if scope.audience.kind != "owner" or not (has_commands or "read" in tools):
        return ""
    config, home = scope.config.current, scope.config.home
    desktop = _listed("For files that the owner wants on the desktop", output_folders(config, home))
    if is_unconfined(scope):
        return "\n".join([f"{_system()}. Commands and file tools are not confined.", *desktop])
    standing = standing_grants(config, home, scope.agent)
    granted = combined([grant for grant in standing if not grant.prefix])
    lines = [
        " ".join([f"{_system()}.", *(_limits() if has_commands else [])]),
        *(
            ["Their ~ is your own: for the owner's ~/…, set needs.folders."]
            if has_commands and abilities().confined
            else []
        ),
        *_listed("Granted paths", [*granted.folders, *granted.files]),
        *_listed("Granted hosts", (["all"] if granted.network else granted.hosts) if has_commands else []),
        *desktop,
        "Nothing more can be asked for."
        if mode_of(scope) == "allowlist"
        else "File tools ask the owner for any other folder, and the task then keeps it.",
    ]
    return "\n".join(lines)


def _limits() -> list[str]:
    able = abilities()
    if not able.confined:
        return ["Each command needs the owner's approval."]
    lines = [
        "Commands are confined, with a lasting HOME for installs and no sudo.",
        "Their localhost is your own, and they reach package registries."
        if able.private_network
        else "They have no network or localhost without needs.network.",
    ]
    if able.in_container:
        lines.append(
            "This is a container: of the owner's folders it has only those mounted (CLAWBUS_CODE in .env gives "
            "~/code). Other agents share /tmp, but not $TMPDIR."
        )
    elif not able.private_system:
        broken = "ps and multiprocessing" if able.private_network else "ps, tmux and multiprocessing"
        lines.append(f"Use $TMPDIR for /tmp; {broken} do not work.")
    if able.network_leaves_workbench:
        lines.append("With needs.network a command has no /tmp, ps, tmux or servers of yours.")
    return lines


def _listed(label: str, items: Sequence[object]) -> list[str]:
    more = f" and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return [f"{label}: {', '.join(map(str, items[:MOST_LISTED]))}{more}"] if items else []


@cache
def _system() -> str:
    name = f"macOS {platform.mac_ver()[0]}" if platform.system() == "Darwin" else platform.system()
    with suppress(OSError):
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{name}, {platform.machine()}"
