"""Reads the files that are to leave a session, and gives another session its copies. These calls block."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import BinaryIO

from clawbus_common.access import session_keys
from clawbus_common.access.audiences import folders_for
from clawbus_common.access.handovers import handover_folder, marks_in, sender_mark
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Audience
from clawbus_common.history.task_results import MOST_FILES, files_under, relative_names
from clawbus_common.home.files import FileMissing, FileRefused, Folders
from clawbus_common.text.i18n import tr
from clawbus_runner.workspace.prompt_files import make_workspace
from clawbus_runner.workspace.record import WorkspaceRecord

MEGABYTE = 10**6


@dataclass(frozen=True)
class Limits:
    files: int = MOST_FILES
    largest: int = 200 * MEGABYTE
    total: int = 200 * MEGABYTE


@dataclass(frozen=True)
class OutgoingFile:
    """A file that has been read, with the allowed folder that holds it."""

    root: Path
    real: Path
    changed: float
    data: bytes

    @property
    def inside(self) -> str:
        return str(self.real.relative_to(self.root))


class _Taken(Exception):
    pass


def read_outgoing(
    folders: Folders, path: str, earlier: Sequence[OutgoingFile], limits: Limits
) -> list[OutgoingFile]:
    """Reads a file, or all in a folder, but for those among the `earlier` ones, which count against the limits.

    The `ClawbusError` that it raises completes "I did not send PATH: ...".
    """
    files = list(earlier)
    try:
        root, real = folders.locate(path, writing=False)
        for each in files_under(real) if os.path.isdir(real) else [real]:  # noqa: PTH112 - this one never raises
            if all(each != file.real for file in files):
                files.append(_read(folders, root, each, files, limits))
    except FileMissing:
        raise ClawbusError(tr("there is no such file")) from None
    except FileRefused:
        raise ClawbusError(tr("it is not a file that this session may read")) from None
    if not any(file.real.is_relative_to(real) for file in files):
        raise ClawbusError(tr("the folder holds no file"))
    return files[len(earlier) :]


def _read(
    folders: Folders, root: Path, real: Path, earlier: list[OutgoingFile], limits: Limits
) -> OutgoingFile:
    if len(earlier) >= limits.files:
        raise ClawbusError(tr("one message takes at most {count} files", count=limits.files))
    # A name is shown to people and to models, on a line of its own.
    if any(character < " " or "\ud800" <= character <= "\udfff" for character in str(real)):
        raise ClawbusError(tr("its name has characters that cannot be shown"))
    with folders.open(str(real)) as file:
        status = os.fstat(file.fileno())
        if status.st_size > limits.largest:
            raise ClawbusError(tr("a file may have at most {limit} MB", limit=limits.largest // MEGABYTE))
        if status.st_size + sum(len(each.data) for each in earlier) > limits.total:
            raise ClawbusError(
                tr("one message takes at most {limit} MB of files", limit=limits.total // MEGABYTE)
            )
        return OutgoingFile(root, real, status.st_ctime, file.read(status.st_size))


def names_of(files: Sequence[OutgoingFile]) -> list[str]:
    return relative_names([file.inside for file in files])


def hand_over(
    config: LiveConfig, files: Sequence[OutgoingFile], sender: str, recipient: str, audience: Audience
) -> list[str]:
    """Returns a path for each file that the session `recipient` can open, and copies those that need it.

    Handing the same files over again gives the same paths, so a crash repeats nothing.
    """
    if not files:
        return []
    theirs = _folders_of(config, recipient, audience)
    paths = {file.real: _shared_path(theirs, file.real) for file in files}
    by_origin: dict[tuple[str, ...], list[OutgoingFile]] = {}
    for file in files:
        if paths[file.real] is None:
            marks = (sender_mark(subjects.session(sender)), *marks_in(file.inside))
            by_origin.setdefault(marks, []).append(file)
    for marks, group in by_origin.items():
        require_room(config, sum(len(file.data) for file in group))
        folders = (handover_folder(subjects.session(recipient), marks, version) for version in count(1))
        paths.update(zip((file.real for file in group), _copy(theirs, folders, group), strict=True))
    return list(filter(None, paths.values()))


def _folders_of(config: LiveConfig, session_key: str, audience: Audience) -> Folders:
    """Returns a session's folders. An agent that has had no turn yet gets its workspace here."""
    current, agent_id = config.current, session_keys.split(session_key)[0] or ""
    if not (agent := current.agents.find(agent_id)):
        raise ClawbusError(current.agents.unknown(agent_id))
    folders = folders_for(current, config.home, agent, audience)
    if audience.kind != "owner":
        folders.workspace.mkdir(parents=True, exist_ok=True)
    elif not (folders.workspace.is_dir() or WorkspaceRecord(current, config.home, agent).has_vanished):
        make_workspace(current, config.home, agent)
    return folders


def _shared_path(theirs: Folders, real: Path) -> str | None:
    """Returns the recipient's path for a file that it can open where it is, as in a project of both."""
    with suppress(FileRefused):
        root, _ = theirs.locate(str(real), writing=False)
        if root == theirs.workspace:
            return str(real.relative_to(root))
        for mount in theirs.mounts:
            if root == mount.folder:
                return str(mount.name / real.relative_to(root))
    return None


def _copy(theirs: Folders, folders: Iterator[str], files: Sequence[OutgoingFile]) -> list[str]:
    """Writes files into the first folder in which they replace nothing. So their names and links stay whole."""
    names = names_of(files)
    while True:
        folder = next(folders)
        with suppress(_Taken):
            for name, file in zip(names, files, strict=True):
                # The recipient may have planted a symlink, to have a copy land among its notes.
                if theirs.locate(f"{folder}/{name}", writing=True)[1] != theirs.workspace / folder / name:
                    raise FileRefused(f"The recipient's {folder} is behind a symlink.")
                theirs.update(f"{folder}/{name}", partial(_unless_taken, file.data))
            return [f"{folder}/{name}" for name in names]


def _unless_taken(data: bytes, old: BinaryIO | None) -> bytes:
    if old and old.read(len(data) + 1) != data:
        raise _Taken
    return data
