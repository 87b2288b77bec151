"""What a backup holds. It is a gzipped tar, in which a later member replaces an earlier one of its name.

clawbus-backup.json   `BackupHeader`, always first
events                Whole events, in order. There are many such members
home/...              Files, folders and symlinks
gone/...              Something under home/ that was deleted while the backup ran
blob                  A `BlobLabel` on one line, then the body. Many again
end.json              `BackupTrailer`, always last
"""

import struct
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from clawbus_common.bus.batches import StoredEvent
from clawbus_common.events.base import Frozen
from clawbus_common.text.i18n import tr

FORMAT = 1
OPENING = "clawbus-backup.json"
EVENTS = "events"
HOME = "home/"
GONE = "gone/"
BLOB = "blob"
CLOSING = "end.json"
SUFFIX = ".tar.gz"

STAGING = ".restoring"
LEFT_OUT = frozenset({"run", "log", "logs", "projections", "lost+found", STAGING})
"""Of the home's own entries. The log is read from its broker instead."""
LONGEST_PLACE = 3000
DEEPEST_PLACE = 200
HOME_RELATIVE_KEYS = ("workspace", "tokenFile")

EVENT_START = struct.Struct("<QHI")
"""The sequence, and the lengths of the subject and the data that follow."""


def checked_place(place: str) -> str:
    """Returns a relative path if it is in its one plain form and stays inside the home, or raises `ValueError`."""
    parts = place.split("/")
    if "\0" in place or {"", ".", ".."}.intersection(parts) or too_deep(place):
        raise ValueError(tr("{place!r} is not a path inside a home", place=place[:200]))
    return place


def too_deep(place: str) -> bool:
    return len(place.encode(errors="replace")) > LONGEST_PLACE or place.count("/") > DEEPEST_PLACE


Place = Annotated[str, AfterValidator(checked_place)]
Subject = Annotated[str, Field(pattern=r"^(in|session|out|control)(\.[\w-]+)+$")]


class ConfigPath(Frozen):
    """A value in the config that names something which the backup holds."""

    key: tuple[str | int, ...] = Field(min_length=1)
    place: Place | None
    """Unset for the home itself."""


class ConsumerPosition(Frozen):
    """A durable consumer, which had finished every event up to `done`."""

    name: str = Field(pattern=r"^[\w-]+$")
    subject: str
    ack_wait: float
    at_once: int
    done: int = Field(ge=0)


class BackupHeader(Frozen):
    """The first member of a backup: what made it, and what restoring needs to know first."""

    format: int
    time: datetime
    home: str
    bus_token: str | None
    outside: dict[Place, str]
    """Where those things lay that came from outside the home."""
    paths: tuple[ConfigPath, ...]
    consumers: tuple[ConsumerPosition, ...]


class BlobLabel(Frozen):
    """Which subject owns a blob, and which others its text came from."""

    owner: Subject
    lenders: tuple[Subject, ...]


class BackupTrailer(Frozen):
    """The last member of a backup, whose counts show that nothing is missing."""

    events: int
    last_seq: int
    blobs: int


def packed(event: StoredEvent) -> bytes:
    """Encodes an event for an `events` member."""
    subject = event.subject.encode()
    return EVENT_START.pack(event.seq, len(subject), len(event.data)) + subject + event.data


def unpacked(data: bytes) -> Iterator[StoredEvent]:
    """Yields the events of an `events` member."""
    at = 0
    while at < len(data):
        seq, subject_size, size = EVENT_START.unpack_from(data, at)
        start = at + EVENT_START.size
        body = start + subject_size
        at = body + size
        if at > len(data):
            raise ValueError(tr("event {seq} is cut short", seq=seq))
        yield StoredEvent(seq, data[start:body].decode(), data[body:at])
