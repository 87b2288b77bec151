"""Puts each change to shared memory in the log, by comparing the folder with how it was last seen."""

import asyncio
import logging
import os
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from clawbus_common.access.audiences import shared_folder
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Frozen, Origin
from clawbus_common.events.shared_memory import Means, SharedMemoryChanged
from clawbus_common.home.command_folder import commands_folder, commands_in
from clawbus_common.home.files import FileRefused, Folders, Mount
from clawbus_common.runtime.shared_writes import Writer, announcements
from clawbus_memory.shared.lines import Line, revise, without

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
RETRY_SECONDS = 30.0
LARGEST_TEXT = 1024 * 1024
BY_HAND = Origin(cause="by hand", audience=OWNER)


class Seen(Frozen):
    stamp: str
    lines: list[Line]


SEEN = TypeAdapter(dict[str, Seen])


class Recorder:
    def __init__(self, config: LiveConfig, log: Log) -> None:
        self._config = config
        self._log = log
        self._file = config.home.root / "state" / "shared-memory.json"
        self._seen: dict[str, Seen] = {}
        with suppress(FileNotFoundError, ValidationError):
            self._seen = SEEN.validate_json(self._file.read_bytes())
        self._in_background: set[Path] = set()
        self._busy = asyncio.Lock()

    async def watch(self) -> None:
        while True:
            try:
                with suppress(*BUS_ERRORS):
                    await self.note_changes()
            except (ClawbusError, OSError) as error:
                logger.error("Changes to shared memory are not being recorded. %s", error)
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(POLL_SECONDS)

    async def note_changes(self) -> None:
        async with self._busy:
            home = self._config.home
            folder = shared_folder(self._config.current, home)
            # Calls that had ended before the look have nothing more to show. Those begun during it may.
            ended = {file: self._has_commands(w) for file, w, running in announcements(home) if not running}
            stamps = await asyncio.to_thread(_stamps, folder)
            before = {path: seen.stamp for path, seen in self._seen.items()}
            if stamps != before:
                writers = [(file, writer) for file, writer, _ in announcements(home)]
                try:
                    for path in sorted({path for path, _ in stamps.items() ^ before.items()}):
                        await self._note(folder, path, stamps.get(path), *self._author(path, writers))
                finally:
                    await asyncio.to_thread(self._save)
            self._in_background = {file for file, goes_on in ended.items() if goes_on}
            for file in ended.keys() - self._in_background:
                file.unlink()

    async def forget(self, sessions: Collection[str]) -> None:
        await self.note_changes()
        async with self._busy:
            self._seen = {
                path: Seen(stamp=seen.stamp, lines=without(sessions, seen.lines))
                for path, seen in self._seen.items()
            }
            await asyncio.to_thread(self._save)

    def _has_commands(self, writer: Writer) -> bool:
        folder = commands_folder(self._config.home.run, writer.session)
        return writer.means == "command" and any(job.running for job in commands_in(folder))

    def _author(self, path: str, writers: Sequence[tuple[Path, Writer]]) -> tuple[Writer | None, Means]:
        fitting = [(file, writer) for file, writer in writers if writer.path in (path, None)]
        if not fitting:
            return None, "hand"
        file, writer = min(fitting, key=lambda each: (each[1].path is None, each[0] in self._in_background))
        return writer, "background" if file in self._in_background else writer.means

    async def _note(
        self, folder: Path, path: str, stamp: str | None, writer: Writer | None, means: Means
    ) -> None:
        old = self._seen.get(path)
        texts = await asyncio.to_thread(_read, folder, path, stamp) if stamp else []
        revision = await asyncio.to_thread(
            revise, old.lines if old else [], texts, writer.session if writer else None
        )
        if revision.diff or not (old and stamp):
            change = SharedMemoryChanged(
                path=path,
                change="deleted" if not stamp else "changed" if old else "created",
                agent_id=writer.agent_id if writer else None,
                means=means,
                text=revision.diff,
                borrowed=tuple(sorted(revision.sessions)),
            )
            key = f"{path} {old and old.stamp} {stamp}"
            await self._log.append(
                subjects.SHARED_MEMORY, change, writer.origin if writer else BY_HAND, key=key
            )
        if stamp:
            self._seen[path] = Seen(stamp=stamp, lines=revision.lines)
        else:
            del self._seen[path]

    def _save(self) -> None:
        self._file.parent.mkdir(exist_ok=True)
        Folders(self._file.parent).update(self._file.name, lambda _: SEEN.dump_json(self._seen))


def _stamps(folder: Path) -> dict[str, str]:
    """Leaves out what is hidden, such as `.git` and editors' drafts, and follows no symlink."""
    stamps = {}
    for parent, folders, names in os.walk(folder) if folder.resolve() == folder else ():
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            with suppress(FileNotFoundError, UnicodeEncodeError):
                status, path = file.lstat(), file.relative_to(folder).as_posix()
                if stat.S_ISREG(status.st_mode) and path.encode():
                    stamps[path] = f"{status.st_ino} {status.st_ctime_ns} {status.st_size}"
    return stamps


def _read(folder: Path, path: str, stamp: str) -> list[str]:
    # As a mount, so that no step on the way to the folder is trusted.
    folders = Folders(Path(os.devnull), mounts=(Mount("shared", folder, "read"),))
    with suppress(FileRefused):
        data = folders.read(str(folder / path), LARGEST_TEXT + 1)
        if len(data) <= LARGEST_TEXT and b"\0" not in data:
            return data.decode("utf-8-sig", errors="replace").splitlines()
    return [f"[binary, unreadable or larger than 1 MiB; version {subjects.token(stamp)[:8]}]"]
