"""Where an agent's workbench keeps its files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clawbus_common.home.paths import Home

WORKBENCHES = "workbench"
CACHES = (".cache", ".npm", ".cargo/registry", ".cargo/git", ".bun/install/cache", "go/pkg", "Library/Caches")
"""The folders of a HOME that tools fill again by themselves."""


def is_disposable(place: str) -> bool:
    """Says whether a path, relative to the Clawbus home, is a workbench's cache or one of its temporary folders."""
    match place.split("/", 3):
        case [top, _, "home", rest] if top == WORKBENCHES:
            return rest in CACHES
        case [top, name] if top == WORKBENCHES:
            return name.startswith(".")
        case [top, _, name] if top == WORKBENCHES:
            return name != "home"
    return False


@dataclass(frozen=True)
class WorkbenchFolder:
    """One agent's folder under `workbench/`. Only the owner's sessions reach it."""

    folder: Path

    @classmethod
    def of(cls, home: Home, agent_id: str) -> Self:
        return cls(home.root.resolve() / WORKBENCHES / agent_id)

    @property
    def home(self) -> Path:
        """The lasting HOME of the agent's commands, which see it at this same path."""
        return self.folder / "home"

    @property
    def tmp(self) -> Path:
        """What commands see as /tmp. It is on disk, so that it takes no memory and file tools can reach it.

        Under Compose, all agents have the one /tmp of their container, which the services see at another path.
        """
        return Path(os.environ.get("CLAWBUS_WORKBENCH_TMP") or self.own_tmp)

    @property
    def own_tmp(self) -> Path:
        """The commands' TMPDIR, which no other agent has."""
        return self.folder / "tmp"

    @property
    def scratch(self) -> Path:
        """Holds a new HOME and TMPDIR for each running command that must not see the lasting ones."""
        return self.folder / "scratch"

    @property
    def links_file(self) -> Path:
        """Lists the symlinks that commands have made in HOME and in the workspace, so that they can be removed."""
        return self.folder / "links.json"

    @property
    def git_configs(self) -> Path:
        """Holds the owner's name and habits for git, where no command can change them."""
        return self.folder / "git"
