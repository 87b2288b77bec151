"""Walks the folders that hold skills, and notes what must change on disk for the result to change."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.home.files import FileRefused, Folders
from clawbus_common.home.paths import Home
from clawbus_runner.skills.manifest import FILE_NAMES, LARGEST_FILE, BrokenSkill, Manifest, parse

BUNDLED = Path(__file__).resolve().with_name("bundled")
DEEPEST = 6
MOST_FOLDERS = 2000
# File times are coarse: a second change this soon after the first may leave the same stamp.
SETTLING_NS = 50_000_000


@dataclass(frozen=True)
class Root:
    source: str
    path: Path
    boundary: Path = Path("/")
    """Symlinks may not lead out of this folder. Only the owner's own folders have no boundary."""


@dataclass(frozen=True)
class Found:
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
    """Outside the workspaces, since an agent that could edit a skill's scripts would have their grants."""
    return home.root / (f"skills-{agent_id}" if agent_id else "skills")


def roots_for(config: Config, home: Home, agent: Agent) -> list[Root]:
    """On a clash of names, the first wins."""
    workspace = config.workspace(home, agent)
    workspaces = [config.workspace(home, each) for each in config.agents.all]
    return [
        Root("workspace", workspace / "skills", workspace),
        Root("workspace", workspace / ".agents/skills", workspace),
        Root("agent", installed_root(home, agent.id)),
        Root("shared", installed_root(home, None)),
        Root("bundled", BUNDLED),
        *(_extra_root(home, folder, workspaces) for folder in config.skills.load.extra_dirs),
    ]


def _extra_root(home: Home, configured: str, workspaces: list[Path]) -> Root:
    path = home.root / Path(configured).expanduser()
    # Once the path has entered a workspace, an agent may have put a symlink in the place of the rest.
    entered = (
        workspace
        for part in (*reversed(path.parents), path)
        for workspace in workspaces
        if _real(part).is_relative_to(workspace)
    )
    return Root("extra", path, next(entered, _real(path)))


class Stamps:
    """Tells cheaply whether any of some paths has changed."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, int] | None] = {}
        self._settled = True

    def watch(self, path: Path | str) -> None:
        """Call it before reading the path."""
        stamp = self._seen[str(path)] = _stamp(str(path))
        if stamp and abs(time.time_ns() - stamp[0]) < SETTLING_NS + (0 if stamp[0] % 10**9 else 2 * 10**9):
            self._settled = False

    @property
    def unchanged(self) -> bool:
        return self._settled and all(_stamp(path) == stamp for path, stamp in self._seen.items())


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - several times quicker, and this runs on every turn
    except OSError:
        return None
    return status.st_ctime_ns, status.st_ino


def scan(root: Root, link_targets: tuple[Path, ...], stamps: Stamps) -> list[Found]:
    allowed = Folders(root.boundary, readable=link_targets)
    found: list[Found] = []
    queue, visited = [(root.path, 0)], set()
    for count, (path, depth) in enumerate(queue):
        if count == MOST_FOLDERS:
            problem = f"{root.path} holds over {MOST_FOLDERS} folders, and the rest were not searched"
            return [*found, Found(root.source, root.path / FILE_NAMES[0], problem=problem)]
        stamps.watch(path)
        try:
            _, folder = allowed.locate(str(path), writing=False)
            if folder in visited:
                continue
            visited.add(folder)
            names = sorted(os.listdir(folder))  # noqa: PTH208
            if name := next((name for name in FILE_NAMES if name in names), None):
                stamps.watch(folder / name)
                found.append(Found(root.source, folder / name, *_read(allowed, folder / name)))
            elif depth < DEEPEST:
                queue += [(folder / name, depth + 1) for name in names if _may_hold_skills(name)]
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (FileRefused, BrokenSkill, OSError) as error:
            found.append(Found(root.source, path / FILE_NAMES[0], problem=_problem(error, root)))
    return found


def _read(allowed: Folders, file: Path) -> tuple[Manifest, str]:
    allowed.locate(str(file), writing=False)
    if not str(file).isprintable():
        raise BrokenSkill("its path holds a character that cannot be shown; rename the folder")
    try:
        return parse(allowed.read(str(file), LARGEST_FILE + 1))
    except FileRefused as error:
        raise BrokenSkill(str(error).rstrip(".")) from None


def _problem(error: Exception, root: Root) -> str:
    if isinstance(error, FileRefused):
        return (
            f"a symlink leads out of {root.boundary}; "
            "if it is yours, add its target to skills.load.allowSymlinkTargets"
        )
    return f"it cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)


def _may_hold_skills(name: str) -> bool:
    return not name.startswith(".") and name not in ("node_modules", "__pycache__")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
