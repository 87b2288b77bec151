"""Puts each change to shared memory in the log, by comparing the folder with how it was last seen."""

import asyncio
import logging
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from clawbus_common.access.audiences import shared_folder
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.memory import Nothing
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Frozen, Origin
from clawbus_common.events.shared_memory import SharedMemoryChanged, SharedWriteAnnounced
from clawbus_common.home.files import FileRefused, Folders, Mount
from clawbus_common.home.stamps import Stamp
from clawbus_common.text.i18n import tr
from clawbus_memory.shared.announcements import Announcements
from clawbus_memory.shared.lines import Line, revise, without

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
RETRY_SECONDS = 30.0
LARGEST_TEXT = 1024 * 1024
BY_HAND = Origin(cause="by hand", audience=OWNER)


class FileVersion(Frozen):
    """A shared file as it was last seen."""

    stamp: str
    lines: list[Line]
    is_settled: bool = True
    """False if it was read so soon after a write that another could have left the same stamp."""


VERSIONS = TypeAdapter(dict[str, FileVersion])


class Recorder:
    """Appends `memory.changed` for each change in the shared folder, with the call that made it."""

    def __init__(self, config: LiveConfig, log: Log) -> None:
        self._config = config
        self._log = log
        self._file = config.home.root / "state" / "shared-memory.json"
        self._seen: dict[str, FileVersion] = {}
        with suppress(FileNotFoundError, ValidationError):
            self._seen = VERSIONS.validate_json(self._file.read_bytes())
        self._announcements = Announcements(config.home, log)
        self._busy = asyncio.Lock()

    async def watch(self) -> None:
        """Looks for changes every second, until it is cancelled."""
        while True:
            try:
                with suppress(*BUS_ERRORS):
                    await self.catch_up()
            except (ClawbusError, OSError) as error:
                logger.error("Changes to shared memory are not being recorded. %s", error)
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(POLL_SECONDS)

    async def catch_up(self) -> None:
        """Takes over the announcements that wait in the log, and records every change made so far."""
        async with self._busy:
            await self._announcements.receive_stored()
            await self._record_changes()

    async def note_changes(self, nothing: Nothing) -> Nothing:
        """Records every change made so far."""
        async with self._busy:
            await self._record_changes()
        return nothing

    async def announce(self, write: SharedWriteAnnounced) -> Nothing:
        """Credits the changes from now on to a call. What was changed by hand a moment ago is not its doing."""
        async with self._busy:
            await self._record_changes()
            self._announcements.add(write)
        return Nothing()

    async def forget(self, sessions: Collection[str]) -> None:
        """Erases what is kept here of some sessions: the text of their lines, and their announcements."""
        await self.catch_up()
        async with self._busy:
            self._announcements.remove(lambda write: write.session in sessions)
            self._seen = {
                path: seen.model_copy(update={"lines": without(sessions, seen.lines)})
                for path, seen in self._seen.items()
            }
            await asyncio.to_thread(self._save)

    async def _record_changes(self) -> None:
        folder = shared_folder(self._config.current, self._config.home)
        # Calls that had ended before the scan have nothing more to show. Those that end during it may.
        ended = await self._announcements.ended_calls()
        stamps = await asyncio.to_thread(_stamps, folder)
        if paths := [path for path in {*stamps, *self._seen} if self._may_differ(path, stamps.get(path))]:
            await self._announcements.receive_stored()
            try:
                for path in sorted(paths):
                    await self._record(folder, path, stamps.get(path))
            finally:
                await asyncio.to_thread(self._save)
        self._announcements.close(ended)

    def _may_differ(self, path: str, stamp: Stamp | None) -> bool:
        seen = self._seen.get(path)
        return not (seen and stamp and seen.is_settled and seen.stamp == _as_text(stamp))

    async def _record(self, folder: Path, path: str, stamp: Stamp | None) -> None:
        old, (write, means) = self._seen.get(path), self._announcements.author_of(path)
        is_settled = stamp is not None and stamp.is_settled()
        texts = await asyncio.to_thread(_read, folder, path, stamp) if stamp else []
        revision = await asyncio.to_thread(
            revise, old.lines if old else [], texts, write.session if write else None
        )
        if revision.diff or not (old and stamp):
            change = SharedMemoryChanged(
                path=path,
                change="deleted" if not stamp else "changed" if old else "created",
                agent_id=write.agent_id if write else None,
                means=means,
                text=revision.diff,
                borrowed=tuple(sorted(revision.sessions)),
            )
            # The same key after a crash, and another for a second change that left the same stamp.
            key = f"{path} {old and old.stamp} {stamp} {revision.diff}"
            await self._log.append(
                subjects.SHARED_MEMORY, change, write.origin if write else BY_HAND, key=key
            )
        if stamp:
            self._seen[path] = FileVersion(stamp=_as_text(stamp), lines=revision.lines, is_settled=is_settled)
        else:
            del self._seen[path]

    def _save(self) -> None:
        self._file.parent.mkdir(exist_ok=True)
        Folders(self._file.parent).update(self._file.name, lambda _: VERSIONS.dump_json(self._seen))


def _as_text(stamp: Stamp) -> str:
    return f"{stamp.inode} {stamp.changed_ns} {stamp.size}"


def _stamps(folder: Path) -> dict[str, Stamp]:
    """Returns each file's stamp, but for symlinks and what is hidden, such as `.git` and editors' drafts."""
    stamps = {}
    for parent, folders, names in os.walk(folder) if folder.resolve() == folder else ():
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            with suppress(FileNotFoundError, UnicodeEncodeError):
                status, path = file.lstat(), file.relative_to(folder).as_posix()
                if stat.S_ISREG(status.st_mode) and path.encode():
                    stamps[path] = Stamp.of(status)
    return stamps


def _read(folder: Path, path: str, stamp: Stamp) -> list[str]:
    # As a mount, so that no step on the way to the folder is trusted.
    folders = Folders(Path(os.devnull), mounts=(Mount("shared", folder, "read"),))
    with suppress(FileRefused):
        data = folders.read(str(folder / path), LARGEST_TEXT + 1)
        if len(data) <= LARGEST_TEXT and b"\0" not in data:
            return data.decode("utf-8-sig", errors="replace").splitlines()
    version = subjects.token(_as_text(stamp))[:8]
    return [tr("[binary, unreadable or larger than 1 MiB; version {version}]", version=version)]
