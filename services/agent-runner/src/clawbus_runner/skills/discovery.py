"""Walks the folders that hold skills, and notes what must change on disk for the result to change."""

import os
from dataclasses import dataclass
from pathlib import Path

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.home.files import FileRefused, Folders
from clawbus_common.home.paths import Home
from clawbus_common.home.stamps import WatchedPaths
from clawbus_common.text.i18n import tr
from clawbus_runner.skills.manifest import FILE_NAMES, LARGEST_FILE, BrokenSkill, Manifest, parse

BUNDLED = Path(__file__).resolve().with_name("bundled")
DEEPEST = 6
MOST_FOLDERS = 2000


@dataclass(frozen=True)
class SkillRoot:
    """A folder that is searched for skills."""

    source: str
    path: Path
    boundary: Path = Path("/")
    """Symlinks may not lead out of this folder. Only the owner's own folders have no boundary."""


@dataclass(frozen=True)
class FoundSkill:
    """A SKILL.md, with its contents or else the reason why it could not be read."""

    source: str
    file: Path
    manifest: Manifest | None = None
    body: str = ""
    problem: str | None = None

    @property
    def name(self) -> str:
        named = self.manifest.name if self.manifest else ""
        return named or self.file.parent.name.encode(errors="replace").decode()


def installed_root(home: Home, agent_id: str | None) -> Path:
    """Returns the folder of one agent's installed skills, or of those for all agents.

    It lies outside the workspaces, since an agent that could edit a skill's scripts would have their grants.
    """
    return home.root / (f"skills-{agent_id}" if agent_id else "skills")


def roots_for(config: Config, home: Home, agent: Agent) -> list[SkillRoot]:
    """Returns the folders to search for an agent. Of two skills with one name, the first wins."""
    workspace = config.workspace(home, agent)
    workspaces = [config.workspace(home, each) for each in config.agents.all]
    return [
        SkillRoot("workspace", workspace / "skills", workspace),
        SkillRoot("workspace", workspace / ".agents/skills", workspace),
        SkillRoot("agent", installed_root(home, agent.id)),
        SkillRoot("shared", installed_root(home, None)),
        SkillRoot("bundled", BUNDLED),
        *(_extra_root(home, folder, workspaces) for folder in config.skills.load.extra_dirs),
    ]


def _extra_root(home: Home, configured: str, workspaces: list[Path]) -> SkillRoot:
    path = home.root / Path(configured).expanduser()
    # Once the path has entered a workspace, an agent may have put a symlink in the place of the rest.
    entered = (
        workspace
        for part in (*reversed(path.parents), path)
        for workspace in workspaces
        if _real(part).is_relative_to(workspace)
    )
    return SkillRoot("extra", path, next(entered, _real(path)))


def scan(root: SkillRoot, link_targets: tuple[Path, ...], watched: WatchedPaths) -> list[FoundSkill]:
    """Finds the skills under a root, and adds each path that it reads to `watched`."""
    allowed = Folders(root.boundary, readable=link_targets)
    found: list[FoundSkill] = []
    queue, visited = [(root.path, 0)], set()
    for count, (path, depth) in enumerate(queue):
        if count == MOST_FOLDERS:
            problem = tr(
                "{folder} holds over {count} folders, and the rest were not searched",
                folder=root.path,
                count=MOST_FOLDERS,
            )
            return [*found, FoundSkill(root.source, root.path / FILE_NAMES[0], problem=problem)]
        watched.watch(path)
        try:
            _, folder = allowed.locate(str(path), writing=False)
            if folder in visited:
                continue
            visited.add(folder)
            names = sorted(os.listdir(folder))  # noqa: PTH208
            if name := next((name for name in FILE_NAMES if name in names), None):
                watched.watch(folder / name)
                found.append(FoundSkill(root.source, folder / name, *_read(allowed, folder / name)))
            elif depth < DEEPEST:
                queue += [(folder / name, depth + 1) for name in names if _may_hold_skills(name)]
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (FileRefused, BrokenSkill, OSError) as error:
            found.append(FoundSkill(root.source, path / FILE_NAMES[0], problem=_problem(error, root)))
    return found


def _read(allowed: Folders, file: Path) -> tuple[Manifest, str]:
    allowed.locate(str(file), writing=False)
    if not str(file).isprintable():
        raise BrokenSkill(tr("its path holds a character that cannot be shown; rename the folder"))
    try:
        return parse(allowed.read(str(file), LARGEST_FILE + 1))
    except FileRefused as error:
        raise BrokenSkill(str(error).rstrip(".。")) from None


def _problem(error: Exception, root: SkillRoot) -> str:
    if isinstance(error, FileRefused):
        return tr(
            "a symlink leads out of {folder}; if it is yours, add its target to skills.load.allowSymlinkTargets",
            folder=root.boundary,
        )
    return (
        tr("it cannot be read: {cause}", cause=error.strerror) if isinstance(error, OSError) else str(error)
    )


def _may_hold_skills(name: str) -> bool:
    return not name.startswith(".") and name not in ("node_modules", "__pycache__")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
