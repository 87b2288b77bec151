"""Reads a backup from start to end, trusting nothing in it. It blocks."""

import json
import re
import tarfile
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from clawbus_common.bus.batches import StoredEvent
from clawbus_common.errors import ClawbusError
from clawbus_common.history.backup import layout
from clawbus_common.history.backup.layout import BackupHeader, BackupTrailer, BlobLabel
from clawbus_common.history.backup.recognising import DAMAGE, LARGEST_READ, BoundedGzip, is_backup
from clawbus_common.home.disk import size_text
from clawbus_common.text.i18n import tr

MOST_ERASED_EVENTS = 10**8
SUBJECT = re.compile(r"(in|session|out|control)(\.[^\s.*>]+)+")


class BadBackup(ClawbusError):
    """The file is no backup, is damaged, or cannot be restored here."""


@dataclass(frozen=True)
class BackupFile:
    """A file, a folder or a symlink. Its content can be read until the next item is asked for."""

    place: str
    member: tarfile.TarInfo
    content: IO[bytes] | None


@dataclass(frozen=True)
class DeletedFile:
    """Something that was deleted while the backup ran."""

    place: str


@dataclass(frozen=True)
class BlobCopy:
    """One blob of the log, with its owner."""

    label: BlobLabel
    data: bytes


BackupItem = BackupHeader | list[StoredEvent] | BackupFile | DeletedFile | BlobCopy | BackupTrailer


def check(file: Path, room: int) -> tuple[BackupHeader, BackupTrailer]:
    """Reads a whole backup, and returns its header and trailer.

    Raises `BadBackup` unless all of it is sound, and fits into `room` bytes.
    """
    with closing(read(file, room)) as items:
        header, end = (item for item in items if isinstance(item, BackupHeader | BackupTrailer))
    assert isinstance(header, BackupHeader)
    assert isinstance(end, BackupTrailer)
    return header, end


def read(file: Path, room: int) -> Generator[BackupItem]:
    """Yields a backup's items in order. Raises `BadBackup` at the first fault, or past `room` bytes."""
    if not is_backup(file):
        raise BadBackup(tr("{file} is not a Clawbus backup, or its start is damaged.", file=file))
    try:
        with BoundedGzip(file) as zipped, tarfile.TarFile(fileobj=zipped, encoding="utf-8") as archive:
            yield from _Reader(file, archive, room).items()
            # gzip compares its checksum at the very end.
            if zipped.read(2 * tarfile.RECORDSIZE).strip(b"\0") or zipped.read(1):
                raise ValueError(tr("something follows its end"))
    except DAMAGE as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise BadBackup(tr("{file} is damaged or incomplete: {cause}.", file=file, cause=cause)) from None


class _Reader:
    def __init__(self, file: Path, archive: tarfile.TarFile, room: int) -> None:
        self._file = file
        self._archive = archive
        self._room = room
        self._kinds: dict[str, bytes] = {}
        self._events = self._last_seq = self._blobs = 0

    def items(self) -> Iterator[BackupItem]:
        members = self._members()
        yield (header := self._opening(json.loads(self._bytes(next(members)))))
        for member in members:
            if member.name.startswith(layout.HOME):
                yield self._entry(member)
            elif member.name.startswith(layout.GONE):
                place = layout.checked_place(member.name.removeprefix(layout.GONE))
                self._kinds.pop(place, None)
                yield DeletedFile(place)
            elif member.name == layout.EVENTS:
                yield [self._event(event) for event in layout.unpacked(self._bytes(member))]
            elif member.name == layout.BLOB:
                label, _, data = self._bytes(member).partition(b"\n")
                self._blobs += 1
                yield BlobCopy(BlobLabel.model_validate_json(label), data)
            elif member.name == layout.CLOSING:
                yield self._closing(header, BackupTrailer.model_validate_json(self._bytes(member)))
                return
            else:
                raise ValueError(tr("{name!r} does not belong in it", name=member.name[:200]))
        raise ValueError(tr("its end is missing"))

    def _members(self) -> Iterator[tarfile.TarInfo]:
        total = 0
        while member := self._archive.next():
            if member.size < 0 or member.issparse():
                raise ValueError(tr("{name!r} has no true size", name=member.name[:200]))
            if (total := total + member.size) > self._room:
                raise BadBackup(
                    tr(
                        "{file} holds more than the {room} that are free.",
                        file=self._file,
                        room=size_text(self._room),
                    )
                )
            yield member

    def _bytes(self, member: tarfile.TarInfo) -> bytes:
        content = self._archive.extractfile(member) if member.isreg() else None
        if content is None or member.size > LARGEST_READ:
            raise ValueError(tr("{name!r} is not what its name says", name=member.name))
        return content.read()

    def _opening(self, data: Any) -> BackupHeader:
        if isinstance(data, dict) and data.get("format") != layout.FORMAT:
            raise BadBackup(
                tr(
                    "{file} has format {format!r}, and this release reads {readable}. Restore it "
                    "with the release that made it, or a newer one.",
                    file=self._file,
                    format=data.get("format"),
                    readable=layout.FORMAT,
                )
            )
        return BackupHeader.model_validate(data)

    def _entry(self, member: tarfile.TarInfo) -> BackupFile:
        place = layout.checked_place(member.name.removeprefix(layout.HOME))
        parent = place.rpartition("/")[0]
        if member.type not in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE):
            raise ValueError(tr("{place!r} is not a file, a folder or a symlink", place=place))
        if self._kinds.get(parent) != tarfile.DIRTYPE if parent else place.lower() in layout.LEFT_OUT:
            raise ValueError(tr("{place!r} is not in one of its folders", place=place))
        if not abs(member.mtime) < 2**40 or (member.issym() and not member.linkname):
            raise ValueError(tr("{place!r} has a bad header", place=place))
        self._kinds[place] = member.type
        return BackupFile(place, member, self._archive.extractfile(member) if member.isreg() else None)

    def _event(self, event: StoredEvent) -> StoredEvent:
        # A subject is published to, and must not be one on which the broker takes orders.
        if event.seq <= self._last_seq or not SUBJECT.fullmatch(event.subject):
            raise ValueError(tr("event {seq} is out of place", seq=event.seq))
        self._events, self._last_seq = self._events + 1, event.seq
        return event

    def _closing(self, header: BackupHeader, end: BackupTrailer) -> BackupTrailer:
        reached = max([self._last_seq, *(consumer.done for consumer in header.consumers)])
        if (end.events, end.blobs) != (self._events, self._blobs):
            raise ValueError(tr("events or blobs are missing"))
        if not reached <= end.last_seq <= end.events + MOST_ERASED_EVENTS:
            raise ValueError(tr("its sequences do not fit"))
        if self._kinds.get("clawbus.json") != tarfile.REGTYPE:
            raise ValueError(tr("it holds no config"))
        return end
