"""Works out which folder of the source goes where in the home."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clawbus.openclaw_import.settings import agent_id_for
from clawbus.openclaw_import.shapes import Tree, agents_in, at, made
from clawbus.openclaw_import.source import STATE_FOLDER, OpenClawHome, slashed
from clawbus_common.config.schema import Config
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

MARKS_OF_AN_AGENT = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "SYSTEM_PROMPT.md", "MEMORY.md", "memory.md")
NOTES = ("*.md", "memory", "skills")
STYLES = "design-styles"
OLD_PATH = re.compile(
    r"(?:[A-Za-z]:|~|(?<![\w.]))[\\/][^\s\"'`，。]*?\.openclaw[\\/][\w.\\/-]*[\w/]|~/\.openclaw/[\w./-]*[\w/]"
)


@dataclass(frozen=True)
class FolderMove:
    """A folder to copy, and its target."""

    folder: Path
    target: Path
    only: tuple[str, ...] = ()
    """Patterns for what to take from a folder that holds other things too."""
    agent_id: str | None = None
    """Set where the target is that agent's workspace."""


@dataclass
class Layout:
    """The folders to copy: each agent's workspace, shared projects and skills."""

    source: OpenClawHome
    home: Home
    workspaces: dict[str, list[tuple[Path, tuple[str, ...]]]] = field(default_factory=dict)
    others: list[FolderMove] = field(default_factory=list)

    def read(self, tree: Tree) -> None:
        """Takes the old paths out of `tree`, and adds the agents and projects that only folders tell of."""
        root, agents = self.source.root, agents_in(tree)
        default = next((agent for agent in agents if agent.get("default")), agents[0])
        common = made(tree, "agents", "defaults").pop("workspace", None)
        written = {agent["id"]: agent.pop("workspace", None) for agent in agents}
        first = written[default["id"]] = written[default["id"]] or common
        usual = [root / "workspace", root / f"workspace-{default['id']}"]
        top = self._find(default["id"], first, usual) or root / "workspace"
        nested = self._agents_under(top / "agents", written)
        known = nested | {
            name: [*folders, *nested.get(name, [])]
            for name, folders in self._agents_under(root / "workspaces", written).items()
        }
        for name in [name for name in known if name not in written]:
            tree["agents"]["list"].append({"id": name})
            self.source.report.converted.append(
                tr(
                    "The folder {folder} is now the agent {name}. To let another hand it work, "
                    "name it in that one's subagents.allowAgents.",
                    folder=known[name][0],
                    name=name,
                )
            )
        holders: dict[Path, Tree] = {}
        in_use: dict[str, Path | None] = {}
        for agent in agents_in(tree):
            name, path = agent["id"], written.get(agent["id"])
            usual = [root / f"workspace-{name}", *known.get(name, [])]
            if common and (base := self.source.locate(str(common))):
                usual.append(base / name)
            folder = (
                top if agent is default else self._find(name, path, usual, None if path == first else top)
            )
            in_use[name] = folder
            if folder and (other := holders.setdefault(folder, agent)) is not agent:
                own = "workspace" if other["id"] == "main" else f"workspace-{other['id']}"
                agent["workspace"] = other["workspace"] = own
            agent.pop("agentDir", None)
        self._gather(in_use, known)
        self.workspaces[default["id"]].append((root, ("memory.md", "MEMORY.md")))
        self._share(tree, [root, top] if nested else [root])
        for name, target in (("common_knowledge",) * 2, ("skills",) * 2, ("../.agents/skills", "skills")):
            if (root / name).is_dir():
                self.others.append(FolderMove((root / name).resolve(), self.home.root / target))

    def moves(self, config: Config) -> list[FolderMove]:
        return [
            FolderMove(folder, config.workspace(self.home, agent), only, agent.id)
            for agent in config.agents.all
            for folder, only in self.workspaces.get(agent.id, [])
        ] + self.others

    def map_paths(self, data: Any, config: Config, *, any_path: bool = False) -> None:
        """Points paths in the old state folder at their copies. What would have no copy gets one."""
        children = (
            data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
        )
        for name, value in list(children):
            if not isinstance(value, str):
                self.map_paths(value, config, any_path=any_path or name == "extraDirs")
            elif any_path or STATE_FOLDER.search(slashed(value)) or value.startswith(f"{self.source.root}/"):
                flag = found[0] if (found := re.match(r"--?[\w-]+=", value)) else ""
                path = self._new_path(value.removeprefix(flag), config)
                # A skills folder may be named from the home, and then moves with it.
                data[name] = flag + (path.removeprefix(f"{self.home.root}/") if any_path else path)

    def in_text(self, text: str, config: Config) -> str:
        """Points the old paths in a text at their copies."""

        def new(found: re.Match[str]) -> str:
            path = slashed(found[0])
            inside = STATE_FOLDER.search(path)
            moved = inside and target_of(self.source.root / path[inside.end() :], self.moves(config))
            return str(moved or found[0])

        return OLD_PATH.sub(new, text)

    def _new_path(self, written: str, config: Config) -> str:
        path, root = self.source.locate(written), self.source.root
        if path and (moved := target_of(path, self.moves(config))):
            return str(moved)
        if path is None or path == root:
            self.source.report.problems.append(
                tr("The config still names {written}, which has no copy here.", written=written)
            )
            return written
        if not path.is_relative_to(root):
            return str(path)
        # A program needs the files beside it, so its whole top folder comes along.
        top, *rest = path.relative_to(root).parts
        copies = self.home.root / "imported"
        if top in ("agents", "state", "credentials") or not (root / top).is_dir():
            self.others.append(FolderMove(root, copies, (str(path.relative_to(root)),)))
        else:
            self.others.append(FolderMove(root / top, copies / top))
        return str(copies.joinpath(top, *rest))

    def _find(self, name: str, written: Any, usual: list[Path], taken: Path | None = None) -> Path | None:
        folder = self.source.locate(str(written)) if written else None
        # A path that only ends like another agent's must not be given that one's memory.
        if folder == taken and not STATE_FOLDER.search(slashed(str(written))) and str(folder) != written:
            folder = None
        if not (folder and folder.is_dir()):
            folder = next((each.resolve() for each in usual if each.is_dir()), None)
            if written and not STATE_FOLDER.search(slashed(str(written))):
                outcome = (
                    tr(
                        "The workspace of {name}, {written}, is not on this machine, so {folder} "
                        "was taken instead.",
                        name=name,
                        written=written,
                        folder=folder,
                    )
                    if folder
                    else tr(
                        "The workspace of {name}, {written}, is not on this machine, so it starts "
                        "with a new one.",
                        name=name,
                        written=written,
                    )
                )
                self.source.report.problems.append(
                    tr(
                        "{outcome} To bring it, copy it to {usual} and import again.",
                        outcome=outcome,
                        usual=usual[0],
                    )
                )
        return folder

    def _gather(self, in_use: dict[str, Path | None], known: dict[str, list[Path]]) -> None:
        """Gives each agent its workspace, and every further folder that is named after it."""
        root, report = self.source.root, self.source.report
        spare = {name: list(folders) for name, folders in known.items()}
        taken = set(in_use.values())
        for each in sorted(root.glob("workspace-*")):
            if each.is_dir() and each.resolve() not in taken:
                if name := agent_named(each.name.removeprefix("workspace-"), in_use):
                    spare.setdefault(name, []).append(each.resolve())
                elif _has_marks(each):
                    report.problems.append(
                        tr(
                            "{folder} belongs to no agent in the config, and was not copied. To "
                            "bring it, add that agent to OpenClaw's config and import again.",
                            folder=each,
                        )
                    )
        for name, folder in in_use.items():
            # One that the config gives to another agent is that agent's alone.
            further = [each for each in spare.get(name, []) if each not in taken]
            self.workspaces[name] = self._parts(name, [folder, *further] if folder else further)
            report.converted += [
                tr("The folder {folder} is now part of the workspace of {name}.", folder=each, name=name)
                for each in further
            ]
            for state in sorted(root.glob("agents/*")):
                if agent_named(state.name, in_use) == name:
                    inner = () if state.resolve() / "workspace" in taken else ("workspace",)
                    if state.resolve() not in taken:
                        self.workspaces[name].append((state, ("*.md", "memory", "sessions/*.md", *inner)))

    def _parts(self, name: str, folders: list[Path]) -> list[tuple[Path, tuple[str, ...]]]:
        """Pairs each of an agent's folders with the patterns to take from it, the strongest first."""
        parts: list[tuple[Path, tuple[str, ...]]] = []
        for each in dict.fromkeys(folders):
            is_vast = self.source.root.is_relative_to(each) or self.home.root.is_relative_to(each)
            parts.append((each, NOTES if is_vast else ()))
            if is_vast:
                self.source.report.behaviour.append(
                    tr(
                        "The workspace of {name} is all of {folder}, so only its notes and skills "
                        "were copied.",
                        name=name,
                        folder=each,
                    )
                )
        return parts

    def _agents_under(self, folder: Path, configured: Collection[str]) -> dict[str, list[Path]]:
        """Returns the folders of each agent, the one with its very name first."""
        found: dict[str, list[Path]] = {}
        for each in sorted(
            filter(Path.is_dir, folder.glob("[!.]*")), key=lambda it: (it.name not in configured, it)
        ):
            if name := agent_named(each.name, configured):
                found.setdefault(name, []).append(each.resolve())
            elif each.name.lower() == agent_id_for(each.name) and _has_marks(each):
                found.setdefault(each.name.lower(), []).append(each.resolve())
        return found

    def _share(self, tree: Tree, tops: list[Path]) -> None:
        """Turns shared folders into projects of all agents. In OpenClaw any agent could open them; here a project
        must name it.
        """
        everyone = [agent["id"] for agent in agents_in(tree)]
        for top in tops:
            for folder in filter(Path.is_dir, [*sorted(top.glob("projects/[!.]*")), top / STYLES]):
                name = re.sub(r"[^\w-]+", "-", folder.name)[:64]
                is_styles = folder == top / STYLES
                place = STYLES if is_styles else f"projects/{name}"
                if not at(tree, "projects", name):
                    made(tree, "projects")[name] = {"agents": everyone[:]} | (
                        {"folder": STYLES} if is_styles else {}
                    )
                self.others.append(FolderMove(folder.resolve(), self.home.root / place))
                self.source.report.converted.append(
                    tr("{folder} is now {place}/, which all agents share.", folder=folder, place=place)
                )


def agent_named(folder: str, ids: Collection[str]) -> str | None:
    """Returns the agent that a folder is named after. People write `main-agent` for `main`, and the reverse."""

    def stem(name: str) -> str:
        return re.sub(r"^agent[-_ ]|[-_ ]agent$", "", name.lower())

    if folder.lower() in ids:
        return folder.lower()
    return next((each for each in ids if stem(each) == stem(folder)), None)


def _has_marks(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in MARKS_OF_AN_AGENT)


def target_of(path: Path, moves: list[FolderMove]) -> Path | None:
    """Returns where a path will lie after the import, if it is copied."""
    holders = [move for move in moves if not move.only and path.is_relative_to(move.folder)]
    nearest = max(holders, key=lambda move: len(move.folder.parts), default=None)
    return nearest.target / path.relative_to(nearest.folder) if nearest else None
