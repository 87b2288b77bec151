"""Remembers which workspaces there have been, to tell one that has vanished from one that is new."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events.base import Frozen
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile

PROMPT_FILES = (
    "AGENTS.md",
    "SOUL.md",
    "TOOLS.md",
    "IDENTITY.md",
    "USER.md",
    "HEARTBEAT.md",
    "BOOTSTRAP.md",
    "MEMORY.md",
)


class KnownWorkspace(Frozen):
    """One entry of `state/workspaces.json`."""

    agent_id: str
    setting: str | None
    """As the config has it. It stays the same when a symlink to the workspace goes."""
    place: str
    """The folder, relative to the home if it lies inside."""
    had_files: bool


STORED = TypeAdapter(list[KnownWorkspace])


class WorkspaceRecord:
    """What is remembered of one agent's workspace."""

    def __init__(self, config: Config, home: Home, agent: Agent) -> None:
        self.path = config.workspace(home, agent)
        self._file = StateFile(home.root / "state" / "workspaces.json", STORED)
        self._agent_id = agent.id
        self._setting = agent.workspace or config.agents.defaults.workspace
        inside = self.path.is_relative_to(home.root)
        self._place = str(self.path.relative_to(home.root) if inside else self.path)

    @property
    def has_vanished(self) -> bool:
        """Whether a known workspace is gone, or has none of its files, as when a disk is not mounted."""
        if has_prompt_files(self.path) or not (known := self._known()):
            return False
        return known.had_files or not self.path.is_dir()

    @property
    def is_known(self) -> bool:
        return self._known() is not None

    def note(self, *, had_files: bool) -> None:
        """Remembers that the workspace exists."""
        entry = KnownWorkspace(
            agent_id=self._agent_id, setting=self._setting, place=self._place, had_files=had_files
        )
        if entry != self._known():
            with suppress(OSError), self._file.changing() as entries:
                entries[:] = [*(each for each in entries if each.agent_id != self._agent_id), entry]

    def _known(self) -> KnownWorkspace | None:
        """Returns the agent's entry, unless the config now names another workspace, which is a new one."""
        known = next((each for each in self._file.read() if each.agent_id == self._agent_id), None)
        return known if known and (known.place == self._place or known.setting == self._setting) else None


def has_prompt_files(workspace: Path) -> bool:
    if os.path.lexists(f"{workspace}/{PROMPT_FILES[0]}"):
        return True
    try:
        return any(path.name.upper() in map(str.upper, PROMPT_FILES) for path in workspace.iterdir())
    except OSError:
        return False


def predates_record(home: Home) -> bool:
    """Says whether the home may have had workspaces that were never noted. Only its log can tell."""
    return not _complete(home).exists() and (home.log.exists() or home.projections.exists())


def mark_complete(home: Home) -> None:
    """Notes that every workspace of this home is in the record."""
    with suppress(OSError):
        durable.make_folder(_complete(home).parent, 0o700)
        durable.create(_complete(home), "")


def _complete(home: Home) -> Path:
    return home.root / "state" / "workspaces-noted"
