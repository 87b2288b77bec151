"""Finds the files that a task made: in its session, and in those of everyone who worked for it."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from clawbus_common.access import session_keys
from clawbus_common.access.attachments import INBOX
from clawbus_common.access.audiences import OWN_NOTES, folders_for, shared_folder
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_common.events.codec import Record
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.session import ModelResponded, ToolCall, ToolFinished, ToolStarted
from clawbus_common.events.work import WorkBegan
from clawbus_common.home.files import FileRefused, Folders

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
PATH_ARGUMENTS = ("media", "path", "file_path", "filePath")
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


@dataclass
class SessionActivity:
    """What one session wrote, sent, ran and delegated."""

    agent_id: str
    for_task: bool = True
    audience: Audience | None = None
    written_at: dict[str, float] = field(default_factory=dict)
    commands: list[tuple[float, float]] = field(default_factory=list)
    """When its commands ran."""
    delegates: list[str] = field(default_factory=list)
    _calls: dict[str, ToolCall] = field(default_factory=dict)
    _began: dict[str, float] = field(default_factory=dict)
    _path_of_call: dict[str, tuple[str, bool]] = field(default_factory=dict)

    @property
    def paths(self) -> dict[str, bool]:
        """The files that it wrote or sent, and whether each went to the usual chat.

        In the order of the calls, since those of one step end in any order.
        """
        return dict(self._path_of_call[call] for call in self._calls if call in self._path_of_call)

    def add(self, record: Record) -> None:
        self.audience = record.origin.audience or self.audience
        match event := record.event:
            case WorkBegan():
                self.delegates.append(event.message.session_key)
            case ModelResponded():
                self._calls.update((call.id, call) for call in event.calls)
            case ToolStarted():
                self._began[event.request] = record.time.timestamp() - CLOCK_SLACK_SECONDS
            case ToolFinished(name="exec") if event.request in self._began:
                self.commands.append((self._began[event.request], record.time.timestamp()))
            case ToolFinished(name="process") if self.commands:
                self.commands.append((self.commands[0][0], record.time.timestamp()))
            case ToolFinished(name="write" | "edit" | "message", outcome="ok" | "unknown") if (
                event.request in self._calls
            ):
                arguments = json.loads(self._calls[event.request].arguments)
                if isinstance(path := next(filter(None, map(arguments.get, PATH_ARGUMENTS)), None), str):
                    elsewhere = arguments.get("target") or arguments.get("to")
                    sent = (event.name, event.outcome) == ("message", "ok") and not elsewhere
                    self._path_of_call[event.request] = (path, sent)
                    if event.name != "message":
                        self.written_at[path] = record.time.timestamp()

    def folders(self, config: LiveConfig) -> Folders | None:
        # An agent that has left the config still has its files.
        agent = config.current.agents.find(self.agent_id) or Agent(id=self.agent_id)
        return folders_for(config.current, config.home, agent, self.audience) if self.audience else None


async def activity_for(log: Log, session_key: str, task: Record) -> list[SessionActivity]:
    """Reads what a task's session and those that worked for it did."""
    keys, found = [session_key], []
    for key in keys:
        activity = SessionActivity(session_keys.split(key)[0] or "")
        async for record in log.read(subjects.session(key), after=task.seq):
            if record.origin.cause == task.origin.cause:
                activity.add(record)
        found.append(activity)
        keys += [delegate for delegate in dict.fromkeys(activity.delegates) if delegate not in keys]
    return found + (await _meanwhile(log, task) if any(each.commands for each in found) else [])


async def _meanwhile(log: Log, task: Record) -> list[SessionActivity]:
    """Reads what was written for other messages, and so must not be taken for a command's work."""
    others: dict[str, SessionActivity] = {}
    async for record in log.read(subjects.ALL_SESSIONS, after=task.seq):
        if record.origin.cause != task.origin.cause and isinstance(
            record.event, ModelResponded | ToolFinished
        ):
            if record.subject not in others and (agent_id := await _agent_in(log, record.subject)):
                others[record.subject] = SessionActivity(agent_id, for_task=False)
            if activity := others.get(record.subject):
                activity.add(record)
    return list(others.values())


async def _agent_in(log: Log, subject: str) -> str | None:
    async with aclosing(log.read(subject)) as records:
        async for record in records:
            if isinstance(record.event, MessageAccepted):
                return record.event.agent_id
    return None


def files_made(config: LiveConfig, sessions: list[SessionActivity]) -> list[OutputFile]:
    """Returns the files that the sessions made and that are still there. This blocks."""
    products: dict[Path, OutputFile] = {}
    shared = shared_folder(config.current, config.home)
    foreign = set(_last_written_by_others(config, sessions))
    for activity in sessions:
        if not (activity.for_task and (folders := activity.folders(config))):
            continue
        made = (path for path in _made_by_commands(folders, activity.commands) if path not in foreign)
        named = activity.paths
        for path in (*named, *made):
            with suppress(FileRefused):
                root, real = folders.locate(path, writing=False)
                inside = real.relative_to(root).parts
                notes = WORKSPACE_NOTES if root == folders.workspace else PROJECT_NOTES
                if (
                    inside
                    and inside[0].lower() not in notes
                    and real.name.lower() != "memory.md"
                    and not real.is_relative_to(shared)
                    and _is_direct(folders, path, inside)
                ):
                    sent = named.get(path, False) or (real in products and products[real].sent)
                    with folders.open(str(real)):
                        products[real] = OutputFile(folders, root, real, sent)
    return list(products.values())


def relative_paths(products: list[OutputFile]) -> list[Path]:
    """Returns each file's path in the output folder, so that they keep their places relative to one another."""
    inside = [product.path.relative_to(product.root) for product in products]
    common = os.path.commonpath([path.parent for path in inside]) if inside else ""
    return [path.relative_to(common) for path in inside]


def _last_written_by_others(config: LiveConfig, sessions: list[SessionActivity]) -> Iterator[str]:
    for activity in sessions:
        if not activity.for_task and (folders := activity.folders(config)):
            for path, time in activity.written_at.items():
                with suppress(FileRefused, OSError):
                    if (real := folders.locate(path, writing=False)[1]).lstat().st_ctime <= time:
                        yield str(real)


def _is_direct(folders: Folders, path: str, inside: tuple[str, ...]) -> bool:
    """Whether no symlink is on the way, not even one that stays in the workspace."""
    meant = Path(os.path.normpath(folders.workspace / os.path.expanduser(path)))  # noqa: PTH111
    return Path(os.path.realpath(meant)) == meant and meant.parts[-len(inside) :] == inside


def _made_by_commands(folders: Folders, commands: list[tuple[float, float]]) -> Iterator[str]:
    """Yields the files that changed while a command ran, since a command does not say what it wrote."""
    for root in folders.roots("write") if commands else ():
        for folder, subfolders, names in os.walk(root):
            skipped = (*BY_PRODUCTS, INBOX, "skills") if folder == str(folders.workspace) else BY_PRODUCTS
            subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name not in skipped)
            for path in (Path(folder, name) for name in sorted(names) if name[0] != "."):
                with suppress(OSError):
                    status = path.lstat()
                    if stat.S_ISREG(status.st_mode) and any(a <= status.st_ctime <= b for a, b in commands):
                        yield str(path)
