"""Keeps the tool calls that runners have announced, until all that each wrote to shared memory has been seen.

A runner announces a call directly, which costs no append. If this service is away, it stores the announcement
in the log. Either process may die at any point.
"""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress

from pydantic import TypeAdapter

from clawbus_common.bus.client import NoResponders
from clawbus_common.bus.log import Log
from clawbus_common.contracts.shared_memory import running_subject
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.shared_memory import Means, SharedWriteAnnounced, SharedWritesReceived
from clawbus_common.home.command_folder import commands_folder, commands_in
from clawbus_common.home.paths import Home

PING_SECONDS = 0.5
STORED = TypeAdapter(list[SharedWriteAnnounced])


class Announcements:
    """The calls that may have written to shared memory, oldest first. One task at a time may use it."""

    def __init__(self, home: Home, log: Log) -> None:
        self._home = home
        self._log = log
        self._file = home.run / "shared-writes.json"
        self._draft = self._file.with_suffix(".new")
        self._draft.unlink(missing_ok=True)
        self._writes: dict[str, SharedWriteAnnounced] = {}
        self._in_background: set[str] = set()
        self._read_until = 0
        with suppress(FileNotFoundError, ValueError):  # Cut short by a power failure.
            self._writes = {write.id: write for write in STORED.validate_json(self._file.read_bytes())}

    def add(self, *writes: SharedWriteAnnounced) -> None:
        self._writes |= {write.id: write for write in writes}
        self._save()

    def remove(self, should_go: Callable[[SharedWriteAnnounced], bool]) -> None:
        if gone := [write.id for write in self._writes.values() if should_go(write)]:
            for write_id in gone:
                del self._writes[write_id]
            self._save()

    async def receive_stored(self) -> None:
        """Takes over what was announced while this service was away."""
        self._receive_old_files()
        waiting: dict[int, SharedWriteAnnounced] = {}
        head = self._read_until
        async for record in self._log.read(subjects.SHARED_WRITES, after=head):
            head = record.seq
            match event := record.event:
                case SharedWriteAnnounced():
                    waiting[record.seq] = event
                case SharedWritesReceived():
                    waiting = {seq: write for seq, write in waiting.items() if seq > event.until}
        if waiting:
            self.add(*waiting.values())
            receipt = SharedWritesReceived(until=head)
            await self._log.append(subjects.SHARED_WRITES, receipt, Origin(cause="shared memory"))
        self._read_until = head

    async def ended_calls(self) -> dict[str, bool]:
        """Returns the ids of the calls that have ended, and whether each has left a command running."""
        ended = [write for write in self._writes.values() if not await self._is_running(write)]
        return {write.id: self._has_commands(write) for write in ended}

    def close(self, ended: dict[str, bool]) -> None:
        """Drops the calls that `ended_calls` returned, but for those whose commands go on in the background."""
        self._in_background = {write_id for write_id, goes_on in ended.items() if goes_on}
        self.remove(lambda write: write.id in ended and write.id not in self._in_background)

    def author_of(self, path: str) -> tuple[SharedWriteAnnounced | None, Means]:
        """Returns the call that most likely changed a file: one that names it, then a running one, then the newest."""
        fitting = [write for write in reversed(self._writes.values()) if write.path in (path, None)]
        if not fitting:
            return None, "hand"
        write = min(fitting, key=lambda each: (each.path is None, each.id in self._in_background))
        return write, "background" if write.id in self._in_background else write.means

    async def _is_running(self, write: SharedWriteAnnounced) -> bool:
        try:
            await self._log.client.request(running_subject(write), timeout=PING_SECONDS)
        except NoResponders:
            return False
        except TimeoutError:
            pass  # Its runner is there, and busy.
        return True

    def _has_commands(self, write: SharedWriteAnnounced) -> bool:
        folder = commands_folder(self._home.run, write.session)
        return write.means == "command" and any(command.running for command in commands_in(folder))

    def _receive_old_files(self) -> None:
        """Takes over and deletes the files in which the first release announced its calls."""
        if (folder := self._home.run / "shared-writers").exists():
            for file in sorted(folder.glob("*.json"), key=lambda file: file.stat().st_mtime_ns):
                with suppress(ValueError):
                    self.add(SharedWriteAnnounced(id=file.stem, **json.loads(file.read_bytes())))
            shutil.rmtree(folder)

    def _save(self) -> None:
        """Keeps them for a restart of this service. The file is not synced, since a tool call waits for this."""
        if self._writes:
            self._draft.write_bytes(STORED.dump_json(list(self._writes.values())))
            self._draft.replace(self._file)
        else:
            self._file.unlink(missing_ok=True)
