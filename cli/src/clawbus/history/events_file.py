"""A session and its sub-agents as JSON Lines that replay with no gateway and no home.

Each line's `check` covers its own values and the check before it, and the last line closes the file.
"""

import json
from base64 import b64encode
from collections.abc import AsyncGenerator, Iterator
from hashlib import sha256
from importlib.metadata import version
from itertools import chain
from pathlib import Path

from pydantic import TypeAdapter

from clawbus.history.reading import family
from clawbus.output import note
from clawbus_common.bus.blobs import MissingBlob
from clawbus_common.bus.log import Log
from clawbus_common.events.codec import FORMAT, READABLE_FORMATS, Event, Record, UnreadableEvent
from clawbus_common.events.history import NoteAdded
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import (
    InputMessage,
)
from clawbus_common.events.session import Json, ToolFinished
from clawbus_common.events.upgrades import MALFORMED, upgraded
from clawbus_common.text.i18n import tr

KIND = "clawbus.events"
LONGEST_HEADER = 64 * 1024
RECORD = TypeAdapter(Record)

# JSON allows these unescaped, and some editors would break the line there.
LINE_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


async def lines(log: Log, key: str) -> AsyncGenerator[str]:
    """Yields the lines of a session's export."""
    check = ""
    async for entry in _entries(log, key):
        check = check_of(entry, check)
        yield json.dumps(entry | {"check": check}, ensure_ascii=False).translate(LINE_SEPARATORS)


def check_of(entry: Json, previous: str) -> str:
    """Returns a line's checksum, which also covers the previous line's."""
    canonical = json.dumps([previous, entry], sort_keys=True, separators=(",", ":"))
    return sha256(canonical.encode()).hexdigest()[:16]


async def _entries(log: Log, key: str) -> AsyncGenerator[Json]:
    yield {"type": KIND, "format": FORMAT, "release": version("clawbus"), "key": key}
    blobs: dict[str, None] = {}
    async for member, records in family(log, key):
        yield {"type": "session", "key": member}
        async for record in records:
            blobs |= dict.fromkeys(_blobs_in(record.event))
            yield _entry_for(record)
    for name in blobs:
        try:
            yield {"type": "blob", "name": name, "base64": b64encode(await log.blobs.get(name)).decode()}
        except MissingBlob:
            note(tr("The file {name} is no longer in the log, so it is left out.", name=name))
    yield {"type": "end"}


def _entry_for(record: Record) -> Json:
    entry = {
        "seq": record.seq,
        "type": record.event.type,
        "time": record.time.isoformat(),
        "event": record.event.model_dump(mode="json", exclude_none=True),
        "origin": record.origin.model_dump(mode="json", exclude_none=True),
        "subject": record.subject,
        "after": record.after,
    }
    return entry | ({"lenders": record.lenders, "redacted": record.redacted} if record.lenders else {})


def _blobs_in(event: Event) -> list[str]:
    if isinstance(event, InputMessage):
        return [attachment.blob for attachment in event.attachments if attachment.blob]
    return (
        [image.blob for image in event.images]
        if isinstance(event, ToolFinished | NoteAdded | HistoryImported)
        else []
    )


def read(path: Path) -> Iterator[str | Record]:
    """Yields each session's key, followed by its events. Raises `UnreadableEvent` at the first fault."""
    stored_format = FORMAT
    for number, entry in _checked_entries(path):
        try:
            if number == 1:
                stored_format = entry["format"]
            elif "seq" in entry:
                yield RECORD.validate_python(upgraded(entry, stored_format))
            elif entry.get("type") == "session":
                yield str(entry.get("key"))
        except MALFORMED:
            raise UnreadableEvent(
                tr(
                    "Cannot read line {number} of {path}: it is damaged, or a newer Clawbus wrote it.",
                    number=number,
                    path=path,
                )
            ) from None


def _checked_entries(path: Path) -> Iterator[tuple[int, Json]]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        first = file.readline(LONGEST_HEADER)
        _check_header(_parsed(first), path)
        check, ended, number, last_event = "", False, 1, None
        for number, line in enumerate(chain([first], file), 1):
            if line.isspace():
                continue
            entry = _parsed(line)
            if ended:
                raise UnreadableEvent(
                    tr(
                        "The export has ended before line {number} of {path}, which was added to it.",
                        number=number,
                        path=path,
                    )
                )
            if entry is None:
                place = _after(tr("line {number} of {path}", number=number, path=path), last_event)
                raise UnreadableEvent(
                    tr("The text at {place} is altered: it is not a JSON object.", place=place)
                    if line.endswith("\n")
                    else tr("The text at {place} is truncated.", place=place)
                )
            claimed = entry.pop("check", None)
            if claimed != (check := check_of(entry, check)):
                raise UnreadableEvent(
                    tr(
                        "Event {seq} at line {number} of {path} is altered, or the line before it "
                        "is missing.",
                        seq=entry["seq"],
                        number=number,
                        path=path,
                    )
                    if isinstance(entry.get("seq"), int)
                    else tr(
                        "The entry at line {number} of {path} is altered, or the line before it is missing.",
                        number=number,
                        path=path,
                    )
                )
            ended = entry.get("type") == "end"
            last_event = entry.get("seq", last_event)
            yield number, entry
    if not ended:
        place = _after(tr("line {number}", number=number), last_event)
        raise UnreadableEvent(
            tr("{path} is truncated: it stops at {place} without its end.", path=path, place=place)
        )


def _after(place: str, event: int | None) -> str:
    return place if event is None else tr("{place}, after event {event},", place=place, event=event)


def _check_header(header: Json | None, path: Path) -> None:
    if header is None or header.get("type") != KIND:
        raise UnreadableEvent(
            tr(
                "Line 1 of {path} is not the header of a Clawbus export: the file is of another "
                "kind, or damaged there. Replay reads what `clawbus export --format events` "
                "writes, in UTF-8.",
                path=path,
            )
        )
    if header.get("format") not in READABLE_FORMATS:
        raise UnreadableEvent(
            tr(
                "Line 1 of {path} names format {format!r}, and this release reads format "
                "{readable}. The line is altered, or a newer Clawbus wrote it.",
                path=path,
                format=header.get("format"),
                readable=FORMAT,
            )
        )


def _parsed(line: str) -> Json | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None
