"""What a file tool asks the owner for, when a path lies outside its folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from clawbus_common.events.grants import Grant
from clawbus_common.home.files import FileOutside, FileRefused
from clawbus_runner.sandbox.grants import folder_problem
from clawbus_runner.sandbox.project_folders import folder_around, is_broad
from clawbus_runner.tools.builtin.exec_permission import asks_always, mode_of
from clawbus_runner.tools.tool import Permission, ToolContext, ToolError


def folder_permission(
    tool: str, paths: Iterable[str], context: ToolContext, *, writing: bool
) -> Permission | None:
    """Returns the folders to ask for before a tool opens these paths, or None if there is no need.

    Once the owner agrees, they are in `context.folders`. Raises `ToolError` where asking could not help.
    """
    if context.audience.kind != "owner" or mode_of(context) == "allowlist":
        return None

    def can_grant(path: Path) -> bool:
        return not folder_problem(path, context.config.current, context.config.home)

    outside = [real for path in paths for real in _outside(path, context, writing=writing)]
    if not outside:
        return None
    for path in outside:
        if problem := folder_problem(path, context.config.current, context.config.home):
            raise ToolError(f"That is outside the workspace. {problem}")
        if _is_off_limits(path):
            raise ToolError(
                f"{path} is outside the workspace, and too broad to ask for. Name a project or file."
            )
    around = {path: folder_around(path, can_grant) for path in outside}
    for path, folder in around.items():
        if not (writing or os.path.lexists(folder or path)):
            raise ToolError(f"{path} does not exist.")
    grant = Grant(
        folders=tuple(dict.fromkeys(str(folder) for folder in around.values() if folder)),
        files=tuple(str(path) for path, folder in around.items() if folder is None or asks_always(context)),
    )
    return Permission("\n".join(f"{tool} {path}" for path in around), grant)


def _outside(path: str, context: ToolContext, *, writing: bool) -> Iterator[Path]:
    """Yields the real path if it is in none of the folders. One that a project's rule closes stays closed."""
    try:
        context.folders.locate(path, writing=writing)
    except FileOutside as refusal:
        # Anyone who can write there may have planted a symlink, so the model must name its target itself.
        roots = (*context.folders.roots("write"), *context.folders.roots("read"))
        if not any(map(context.folders.meaning(path).is_relative_to, roots)):
            yield refusal.real
    except FileRefused:
        return


def _is_off_limits(path: Path) -> bool:
    """Whether it is a broad folder, which a mere listing must not open, or shows the runner's own process."""
    is_folder = os.path.isdir(path)  # noqa: PTH112 - never raises
    return (is_folder and is_broad(path)) or any(map(path.is_relative_to, ("/proc", "/sys", "/dev")))
