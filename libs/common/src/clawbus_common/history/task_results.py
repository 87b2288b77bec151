"""Finds the files that a task made, for when its answer names none. Its colleagues' come with their reports."""

import json
import os
import stat
from collections.abc import Container, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path, PurePath

from clawbus_common.access import session_keys
from clawbus_common.access.attachments import INBOX, inbox_of
from clawbus_common.access.audiences import OWN_NOTES, folders_for, shared_folder
from clawbus_common.access.handovers import received_name
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Audience
from clawbus_common.events.codec import Record
from clawbus_common.events.file_calls import written_paths
from clawbus_common.events.messages import MessageAccepted, WorkReport
from clawbus_common.events.session import ModelResponded, ToolCall, ToolFinished, ToolStarted
from clawbus_common.history.scratch_files import without_scratch
from clawbus_common.home.files import FileRefused, Folders

MOST_FILES = 200
PROMPT_FILES = ("AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md", "HEARTBEAT.md", "BOOTSTRAP.md")
WORKSPACE_NOTES = {name.lower() for name in (*OWN_NOTES, *PROMPT_FILES)}
PROJECT_NOTES = {
    "project_memory.md",
    "tasks.md",
    "architecture.md",
    "decisions.md",
    "progress.md",
    "risks.md",
}
BY_PRODUCTS = ("node_modules", "__pycache__", "venv")
MEDIA_ARGUMENTS = ("media", "path", "filePath")
# A file's time comes from a coarser clock than an event's.
CLOCK_SLACK_SECONDS = 0.02


@dataclass(frozen=True)
class OutputFile:
    """A file that a task made."""

    folders: Folders
    root: Path
    path: Path
    sent: bool
    """The agent has put it on Telegram itself."""

    @property
    def inside(self) -> str:
        return str(self.path.relative_to(self.root))


@dataclass
class SessionActivity:
    """What one session wrote, sent, ran and was handed back."""

    agent_id: str
    inbox: str = ""
    audience: Audience | None = None
    written_at: dict[str, float] = field(default_factory=dict)
    commands: list[tuple[float, float]] = field(default_factory=list)
    """When its commands ran."""
    command_lines: list[str] = field(default_factory=list)
    reported: list[str] = field(default_factory=list)
    messaged: list[str] = field(default_factory=list)
    _calls: dict[str, ToolCall] = field(default_factory=dict)
    _began: dict[str, float] = field(default_factory=dict)
    _paths_of_call: dict[str, dict[str, bool]] = field(default_factory=dict)

    @property
    def paths(self) -> dict[str, bool]:
        """The files that it wrote or sent, and whether each went to the usual chat.

        In the order of the calls, since those of one step end in any order.
        """
        return {
            path: sent for call in self._calls for path, sent in self._paths_of_call.get(call, {}).items()
        }

    def add(self, record: Record) -> None:
        self.audience, self.inbox = record.origin.audience or self.audience, inbox_of(record.subject)
        match event := record.event:
            case WorkReport():
                self.reported += event.files
            case ModelResponded():
                self._calls.update((call.id, call) for call in event.calls)
                self.command_lines += (call.arguments for call in event.calls if call.name == "exec")
            case ToolStarted():
                self._began[event.request] = record.time.timestamp() - CLOCK_SLACK_SECONDS
            case ToolFinished(name="exec") if event.request in self._began:
                self.commands.append((self._began[event.request], record.time.timestamp()))
            case ToolFinished(name="process") if self.commands:
                self.commands.append((self.commands[0][0], record.time.timestamp()))
            case ToolFinished(outcome="ok" | "unknown") if event.request in self._calls:
                self._add_files(self._calls[event.request], event, record.time.timestamp())

    def _add_files(self, call: ToolCall, result: ToolFinished, time: float) -> None:
        written = written_paths(call)
        self.written_at.update(dict.fromkeys(written, time))
        self._paths_of_call[call.id] = dict.fromkeys(written, False)
        arguments = json.loads(call.arguments) if call.name == "message" else {}
        if (
            isinstance(path := next(filter(None, map(arguments.get, MEDIA_ARGUMENTS)), None), str)
            and "\0" not in path
        ):
            elsewhere = arguments.get("target") or arguments.get("to")
            self._paths_of_call[call.id] = {path: result.outcome == "ok" and not elsewhere}
            self.messaged.append(path)

    def folders(self, config: LiveConfig) -> Folders | None:
        # An agent that has left the config still has its files.
        agent = config.current.agents.find(self.agent_id) or Agent(id=self.agent_id)
        return folders_for(config.current, config.home, agent, self.audience) if self.audience else None


async def activity_for(log: Log, session_key: str, cause: str, since: int) -> list[SessionActivity]:
    """Reads what a session did for a cause after the event `since`, and then what others wrote meanwhile."""
    subject, own = subjects.session(session_key), SessionActivity(session_keys.split(session_key)[0] or "")
    async for record in log.read(subject, after=since):
        if record.origin.cause == cause:
            own.add(record)
    return [own, *(await _meanwhile(log, subject, cause, since) if own.commands else [])]


async def _meanwhile(log: Log, subject: str, cause: str, since: int) -> list[SessionActivity]:
    """Reads what was written for other work, and so must not be taken for a command's."""
    others: dict[str, SessionActivity] = {}
    async for record in log.read(subjects.ALL_SESSIONS, after=since):
        is_own = (record.subject, record.origin.cause) == (subject, cause)
        if not is_own and isinstance(record.event, ModelResponded | ToolFinished):
            if record.subject not in others and (agent_id := await _agent_in(log, record.subject)):
                others[record.subject] = SessionActivity(agent_id)
            if activity := others.get(record.subject):
                activity.add(record)
    return list(others.values())


async def _agent_in(log: Log, subject: str) -> str | None:
    async with aclosing(log.read(subject)) as records:
        async for record in records:
            if isinstance(record.event, MessageAccepted):
                return record.event.agent_id
    return None


def plain_results(config: LiveConfig, activities: list[SessionActivity]) -> list[OutputFile]:
    """Returns what the first session made or was handed back, less its scratch files and logs. This blocks."""
    own, *others = activities
    if not (folders := own.folders(config)):
        return []
    if own.audience == OWNER:
        # The agent may have written straight to the desktop.
        desktop = map(config.home.resolve, config.current.terminals.output_dirs)
        folders = replace(folders, readable=(*folders.readable, *desktop))
    foreign, named = set(_last_written(config, others)), own.paths
    made = (path for path in _made_by_commands(folders, own) if path not in foreign)
    found: dict[Path, OutputFile] = {}
    for path in (*named, *own.reported, *made):
        with suppress(FileRefused):
            root, real = folders.locate(path, writing=False)
            if folders.meaning(path) == real and not _is_note(config, folders, root, real):
                sent = named.get(path, False) or (real in found and found[real].sent)
                with folders.open(str(real)):
                    found[real] = OutputFile(folders, root, real, sent)
    # Whoever sent or reported a file has chosen it.
    chosen = {folders.meaning(path) for path in (*own.reported, *own.messaged)}
    names = {real: file.inside for real, file in found.items()}
    temporary = {file.inside for file in found.values() if file.root in (folders.tmp, folders.home)}
    kept = without_scratch(list(names.values()), own.command_lines, temporary)
    return [file for real, file in found.items() if real in chosen or names[real] in kept]


def _is_note(config: LiveConfig, folders: Folders, root: Path, real: Path) -> bool:
    notes = WORKSPACE_NOTES if root == folders.workspace else PROJECT_NOTES
    return (
        real == root
        or real.relative_to(root).parts[0].lower() in notes
        or real.name.lower() == "memory.md"
        or real.is_relative_to(shared_folder(config.current, config.home))
    )


def relative_names(paths: Sequence[str]) -> list[str]:
    """Names files by their paths in their folders, so that they keep their places relative to one another."""
    names = [PurePath(received_name(path)) for path in paths]
    common = os.path.commonpath([name.parent for name in names]) if names else ""
    taken: list[str] = []
    for name in (name.relative_to(common) for name in names):
        numbered = (str(name.with_stem(f"{name.stem}-{n}") if n > 1 else name) for n in count(1))
        taken.append(next(each for each in numbered if each not in taken))
    return taken


def _last_written(config: LiveConfig, sessions: list[SessionActivity]) -> Iterator[str]:
    for activity in sessions:
        if folders := activity.folders(config):
            for path, time in activity.written_at.items():
                with suppress(FileRefused, OSError):
                    if (real := folders.locate(path, writing=False)[1]).lstat().st_ctime <= time:
                        yield str(real)


def _made_by_commands(folders: Folders, activity: SessionActivity) -> Iterator[str]:
    """Yields the files that changed while a command ran, since a command does not say what it wrote."""
    for root in folders.roots("write") if activity.commands else ():
        skipped = (INBOX, "skills") if root == folders.workspace else ()
        inbox = files_under(root / activity.inbox) if skipped and activity.inbox else ()
        for path in (*files_under(root, skipped), *inbox):
            with suppress(OSError):
                if any(a <= path.lstat().st_ctime <= b for a, b in activity.commands):
                    yield str(path)


def files_under(top: Path, skipped: Container[str] = ()) -> Iterator[Path]:
    """Yields a folder's regular files, but for hidden ones, installed packages and repositories inside it."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not (name[0] == "." or name in BY_PRODUCTS or os.path.lexists(Path(folder, name, ".git")))
            and not (folder == str(top) and name in skipped)
        )
        for path in (Path(folder, name) for name in sorted(names) if name[0] != "."):
            with suppress(OSError):
                if stat.S_ISREG(path.lstat().st_mode):
                    yield path
