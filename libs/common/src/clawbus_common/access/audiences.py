"""Decides which folders and notes exist for an audience. Nothing else hands out folders."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_common.home.files import Folders, Mount
from clawbus_common.home.paths import Home
from clawbus_common.home.workbench import WorkbenchFolder

SHARED = "memory/shared"
SUMMARIES = "sessions"
OWN_NOTES = ("MEMORY.md", "memory.md", "USER.md", "memory", SUMMARIES)
NOTE_SUFFIXES = (".md", ".markdown")
LONGEST_FOLDER_NAME = 120


def folders_for(config: Config, home: Home, agent: Agent, audience: Audience) -> Folders:
    """Returns the folders that an agent has with an audience: its workspace for the owner, else one of theirs."""
    if audience.kind == "owner":
        workbench = WorkbenchFolder.of(home, agent.id)
        return Folders(
            config.workspace(home, agent),
            mounts=_mounts(config, home, agent),
            home=workbench.home,
            tmp=workbench.tmp,
            writable=() if workbench.own_tmp == workbench.tmp else (workbench.own_tmp,),
        )
    # Beside the workspace and not inside it, because confinement cannot leave out a subfolder.
    name = quote(str(audience), safe=":").replace("_", "%5F").replace(":", "_")
    return Folders(
        home.root
        / "audiences"
        / agent.id
        / (name if len(name) <= LONGEST_FOLDER_NAME else subjects.token(name))
    )


def shared_folder(config: Config, home: Home) -> Path:
    """Returns the folder of the team's shared memory, which lies in its writer's workspace."""
    return config.workspace(home, config.shared_writer) / SHARED


def _mounts(config: Config, home: Home, agent: Agent) -> tuple[Mount, ...]:
    """Returns the folders that the owner's sessions see besides the workspace, each with the agent's access."""
    mounts = []
    if agent.id != (writer := config.shared_writer.id):
        rule = f"Only the agent {writer} writes shared memory. Propose the change to it instead."
        mounts.append(Mount(SHARED, shared_folder(config, home), "read", rule))
    if (knowledge := home.root / "common_knowledge").is_dir():
        mounts.append(
            Mount(knowledge.name, knowledge.resolve(), "read", "No agent can change common_knowledge.")
        )
    for name, project in config.projects.items():
        rule = f"Only the agents in projects.{name}.agents work on this project."
        relative = project.folder or f"projects/{name}"
        folder = (home.root / relative).resolve()
        if agent.id in project.agents:
            mounts.append(Mount(relative, folder, "write"))
        else:
            mounts.append(Mount(relative, folder, "read" if agent.id in project.readers else "none", rule))
    return tuple(mounts)


@dataclass(frozen=True)
class NoteLocation:
    """A Markdown file, or a folder of them, that search covers."""

    name: str
    """As the agent writes it."""
    path: Path


def note_locations(folders: Folders) -> list[NoteLocation]:
    """Lists where search looks for notes. Open each file through `folders`.

    A file belongs to the location with the longest name that it falls under.
    """
    own = [NoteLocation(name, folders.workspace / name) for name in OWN_NOTES]
    return own + [
        NoteLocation(mount.name, mount.folder) for mount in folders.mounts if mount.access != "none"
    ]


def summary_name(session_key: str, time_text: str) -> str:
    """Returns the path for a session's summary. The name tells whose it is, so that erasing finds it."""
    return f"{SUMMARIES}/{time_text}-{subjects.token(session_key)}.md"


def summarised_session(path: str) -> str | None:
    """Returns the subject of the session that a file is a summary of, if it is one."""
    folder, _, name = path.rpartition("/")
    token = name.removesuffix(".md").rpartition("-")[2]
    return f"session.{token}" if folder.endswith(SUMMARIES) and len(token) == 32 else None
