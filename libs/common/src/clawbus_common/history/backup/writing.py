"""Makes a backup, while turns may be running.

The order makes it consistent. Consumers are read before the log, so all that they had finished is in it.
Files and blobs are read after the log, so all that it speaks of is there.

The broker's own snapshots will not do: they read the consumers last, so one can be ahead of the events.
"""

import asyncio
import gzip
import tarfile
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from clawbus_common.access.audiences import folders_for
from clawbus_common.bus.blobs import MissingBlob
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.streams import durable_consumers
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER
from clawbus_common.history.backup import layout
from clawbus_common.history.backup.copying import FileCopier, add_bytes
from clawbus_common.history.backup.layout import BackupHeader, BackupTrailer, BlobLabel, ConsumerPosition
from clawbus_common.history.backup.paths import BackupPaths
from clawbus_common.history.backup.recognising import is_backup
from clawbus_common.history.backup.temp_files import DRAFT_SUFFIX, remove_abandoned_drafts, temp_file_for
from clawbus_common.home import durable
from clawbus_common.text.i18n import tr

EVENTS_PER_MEMBER_BYTES = 1 << 20
MOST_PASSES = 20
TRIES = 3
SIDE_EFFECT = b'"tool.started"'


@dataclass(frozen=True)
class BackupResult:
    """A finished backup: its size, what it holds, and what it lacks."""

    file: Path
    size: int
    events: int
    files: int
    warnings: tuple[str, ...]


class _ErasedMeanwhile(Exception):
    """A session was erased during the backup.

    The backup may hold a part of a session, and not the plan that would erase the rest.
    """


async def write_backup(config: LiveConfig, log: Log, file: Path) -> BackupResult:
    """Writes a backup of the home and its log, which gets its name only once it is complete."""
    try:
        _check_target(config, file)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for _ in range(TRIES):
            with suppress(_ErasedMeanwhile):
                return await _write(config, log, file)
    except BUS_ERRORS as error:
        raise ClawbusError(
            tr("No backup was made: the log stopped answering ({error}).", error=cause_of(error))
        ) from None
    except OSError as error:
        raise ClawbusError(
            tr("Cannot write the backup {file}: {cause}.", file=file, cause=error.strerror or error)
        ) from None
    raise ClawbusError(tr("No backup was made, because sessions kept being erased. Try again."))


def _check_target(config: LiveConfig, file: Path) -> None:
    current, home = config.current, config.home
    reached = [home.root / "audiences"]
    for agent in current.agents.all:
        folders = folders_for(current, home, agent, OWNER)
        reached += folders.roots("write") + folders.roots("read")
    for folder in reached:
        if file.is_relative_to(folder):
            raise ClawbusError(
                tr("A backup holds your keys, and agents can read {folder}. Put it elsewhere.", folder=folder)
            )
    if file.exists() and not (file.is_file() and (file.stat().st_size == 0 or is_backup(file))):
        raise ClawbusError(
            tr("{file} exists and is not a backup, so it stays. Choose another name.", file=file)
        )


async def _write(config: LiveConfig, log: Log, file: Path) -> BackupResult:
    paths = await asyncio.to_thread(BackupPaths, config)
    scheduled = config.home.resolve(config.current.backup.folder)

    def is_another_backup(path: Path) -> bool:
        is_draft = path.name.endswith(DRAFT_SUFFIX) and path.parent in (scheduled, file.parent)
        return path == file or is_draft or (path.name.endswith(layout.SUFFIX) and path.parent == scheduled)

    header = BackupHeader(
        format=layout.FORMAT,
        time=datetime.now(UTC),
        home=str(config.home.root),
        bus_token=config.bus_token,
        outside={place: str(real) for place, real in paths.outside.items()},
        paths=tuple(paths.config_paths()),
        consumers=await _progress(log),
    )
    await asyncio.to_thread(remove_abandoned_drafts, config)
    with temp_file_for(config, file) as (draft, raw):
        with (
            gzip.GzipFile("", "wb", compresslevel=3, fileobj=raw, mtime=0) as zipped,
            tarfile.TarFile(mode="w", fileobj=zipped, encoding="utf-8") as archive,
        ):
            files = FileCopier(archive, config.home.root, paths.outside, is_another_backup)
            writer = _ArchiveWriter(log, archive, files)
            await writer.run(header)
        raw.flush()
        await asyncio.to_thread(durable.replace, draft, file)
    warnings = [
        tr("{path} is not in the backup: {why}.", path=path, why=why) for path, why in files.missed.items()
    ]
    if not writer.settled:
        warnings.append(
            tr("Tools never paused, so what they wrote in the backup's last moment may be missing.")
        )
    return BackupResult(file, file.stat().st_size, writer.events, files.count, tuple(warnings))


async def _progress(log: Log) -> tuple[ConsumerPosition, ...]:
    return tuple(
        ConsumerPosition(
            name=each.name,
            subject=each.subject or subjects.EVERYTHING,
            ack_wait=each.ack_wait or 0,
            at_once=each.at_once or -1,
            done=max(each.acknowledged, each.start - 1),
        )
        for each in await durable_consumers(log)
    )


class _ArchiveWriter:
    def __init__(self, log: Log, archive: tarfile.TarFile, files: FileCopier) -> None:
        self._log = log
        self._archive = archive
        self._files = files
        self._last_seq = self._began_after = 0
        self.events = 0
        self.settled = False

    async def run(self, header: BackupHeader) -> None:
        """Writes every member, in the order that keeps them consistent."""
        self._began_after = await self._log.head()
        await self._add(layout.OPENING, header.model_dump_json().encode())
        await self._copy_new_events()
        # A tool that starts after the last event may have changed the files, and would run again.
        for _ in range(MOST_PASSES):
            await asyncio.to_thread(self._files.copy_changes)
            self.settled = not await self._tool_has_started()
            if self.settled:
                break
            await self._copy_new_events()
        blobs = await self._copy_blobs()
        if await self._log.head(subjects.FORGETTING) > self._began_after:
            raise _ErasedMeanwhile
        closing = BackupTrailer(events=self.events, last_seq=self._last_seq, blobs=blobs)
        await self._add(layout.CLOSING, closing.model_dump_json().encode())

    async def _add(self, name: str, data: bytes) -> None:
        await asyncio.to_thread(add_bytes, self._archive, name, data)

    async def _copy_new_events(self) -> None:
        head, batch = await self._log.head(), bytearray()
        async with aclosing(self._log.read_stored(subjects.EVERYTHING, after=self._last_seq)) as events:
            async for event in events:
                batch += layout.packed(event)
                self._last_seq = event.seq
                self.events += 1
                if len(batch) >= EVENTS_PER_MEMBER_BYTES:
                    await self._add(layout.EVENTS, bytes(batch))
                    batch.clear()
        if batch:
            await self._add(layout.EVENTS, bytes(batch))
        self._last_seq = max(self._last_seq, head)

    async def _tool_has_started(self) -> bool:
        async with aclosing(self._log.read_stored(subjects.EVERYTHING, after=self._last_seq)) as events:
            async for event in events:
                if SIDE_EFFECT in event.data:
                    return True
        return False

    async def _copy_blobs(self) -> int:
        count = 0
        for blob in await self._log.blobs.all():
            with suppress(MissingBlob):
                label = BlobLabel(owner=blob.owner, lenders=tuple(blob.lenders)).model_dump_json().encode()
                await self._add(layout.BLOB, label + b"\n" + await self._log.blobs.get(blob.name))
                count += 1
        return count
