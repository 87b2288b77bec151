"""Chooses the folder to ask for, so that one grant covers the work and no more."""

import os
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

PROJECT_FILES = ("pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod", "pom.xml", "Makefile")


def is_broad(folder: Path) -> bool:
    """Whether a folder holds too much to be granted unless it is named: /tmp, /etc, ~, ~/.config or ~/.ssh."""
    home = Path.home().resolve()
    is_settings = folder.parent == home and folder.name.startswith(".")
    return (
        len(folder.parts) <= 2 or home.is_relative_to(folder) or is_settings or folder.parent == Path("/home")
    )


def project_of(path: Path, can_grant: Callable[[Path], bool]) -> Path | None:
    """Returns the repository that a real path lies in, or else the nearest folder with a project's file."""
    above = list(takewhile(lambda folder: not is_broad(folder) and can_grant(folder), (path, *path.parents)))
    # A submodule's `.git` is a file, and its history lies in the repository around it.
    for names, test in (
        ([".git"], os.path.isdir),
        ([".git"], os.path.isfile),
        (PROJECT_FILES, os.path.isfile),
    ):
        for folder in above:
            if any(test(folder / name) for name in names):
                return folder
    return None


def folder_around(path: Path, can_grant: Callable[[Path], bool]) -> Path | None:
    """Returns the folder to ask for on behalf of a file or folder. None if only a broad one holds it."""
    if project := project_of(path, can_grant):
        return project
    if os.path.isdir(path):  # noqa: PTH112 - never raises
        return path if can_grant(path) else None
    missing = list(takewhile(lambda folder: not os.path.lexists(folder), path.parents))
    folder = missing[-1] if missing else path.parent
    return folder if can_grant(folder) and not is_broad(folder) else None
