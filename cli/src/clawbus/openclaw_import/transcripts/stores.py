"""Finds an OpenClaw home's transcripts: JSONL files in 2026.3, rows of SQLite in 2026.9."""

import codecs
import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath

import zstandard

from clawbus.openclaw_import.transcripts.databases import open_database
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr

FILE_NAME = re.compile(r"(?P<id>.+?)(-topic-(?P<topic>\d+))?\.jsonl(\.reset\..+)?")
LARGEST_ROW = 256 * 1024 * 1024

Rows = Iterator[tuple[int, bytes]]


@dataclass(frozen=True)
class Transcript:
    """One stored transcript, whose rows are read on demand."""

    id: str
    name: str
    """The file, as the user is told it."""
    rows: Callable[[], Rows]
    topic: str | None = None
    in_database: bool = False

    def location(self, row: int) -> str:
        """Names a row for the user."""
        return (
            tr("{name}, row {row}", name=self.name, row=row)
            if self.in_database
            else tr("{name}, line {row}", name=self.name, row=row)
        )


@dataclass
class StoredSession:
    """One of OpenClaw's sessions, with its index entry and its transcripts."""

    agent_id: str
    key: str | None
    """None for a transcript that no index names."""
    entry: Json
    transcripts: list[Transcript] = field(default_factory=list)
    """The current one is the last."""

    @property
    def updated(self) -> float:
        time = self.entry.get("updatedAt")
        return time if isinstance(time, int | float) else 0

    @property
    def chosen_model(self) -> str | None:
        """The model that `/model` set. A fallback or a parent agent sets the same fields, for a while."""
        entry = self.entry
        if (
            not entry.get("modelOverride")
            or entry.get("modelOverrideSource") == "auto"
            or entry.get("spawnedBy")
        ):
            return None
        return "/".join(str(part) for part in (entry.get("providerOverride"), entry["modelOverride"]) if part)


def stored_sessions(source: Path, stack: ExitStack, problems: list[str]) -> Iterator[StoredSession]:
    """Yields every agent's sessions. The databases stay open until the stack closes."""
    for folder in sorted(source.glob("agents/*/")):
        sessions: list[StoredSession] = []
        if (file := folder / "agent" / "openclaw-agent.sqlite").exists():
            name = file.relative_to(source).as_posix()
            try:
                sessions = _in_database(stack.enter_context(open_database(file)), folder.name.lower(), name)
            except (OSError, sqlite3.Error) as error:
                problems.append(
                    tr(
                        "{name} cannot be read ({error}), so its conversations are left out.",
                        name=name,
                        error=error,
                    )
                )
        yield from sessions
        # An upgrade can leave the old files behind, and then the database is the newer.
        keys, ids = {each.key for each in sessions}, {t.id for each in sessions for t in each.transcripts}
        for session in _in_files(source, folder, problems):
            if session.transcripts[0].id not in ids:
                session.key = None if session.key in keys else session.key
                yield session


def _in_files(source: Path, folder: Path, problems: list[str]) -> Iterator[StoredSession]:
    agent_id, index_file = folder.name.lower(), folder / "sessions" / "sessions.json"
    files = {
        file.name: Transcript(
            named["id"], file.relative_to(source).as_posix(), partial(_lines, file), named["topic"]
        )
        for file in sorted(index_file.parent.glob("*.jsonl*"))
        if (named := FILE_NAME.fullmatch(file.name))
    }
    by_id = {transcript.id: name for name, transcript in files.items() if name.endswith(".jsonl")}
    index_name, index = index_file.relative_to(source).as_posix(), {}
    try:
        index = dict(json.loads(index_file.read_bytes()))
    except FileNotFoundError:
        pass
    except (OSError, ValueError, TypeError) as error:
        problems.append(
            tr(
                "{index_name} cannot be read ({error}). Its transcripts can be searched, but will not go on.",
                index_name=index_name,
                error=error,
            )
        )
    indexed = set()
    for key, entry in index.items():
        if not isinstance(entry, dict):
            problems.append(
                tr("{index_name}: the entry of {key} is damaged.", index_name=index_name, key=key)
            )
            continue
        # The path is another machine's, and this class takes both kinds of slash.
        name = PureWindowsPath(str(entry.get("sessionFile"))).name
        if not (found := name if name in files else by_id.get(str(entry.get("sessionId")))):
            if entry.get("totalTokens"):
                problems.append(
                    tr("{index_name}: the transcript of {key} is missing.", index_name=index_name, key=key)
                )
        # A job's run has a second key for the job's own transcript.
        elif found not in indexed or ":run:" not in key:
            indexed.add(found)
            yield StoredSession(agent_id, key, entry, [files[found]])
    for name, transcript in files.items():
        if name not in indexed:
            yield StoredSession(agent_id, None, {}, [transcript])


def _lines(file: Path) -> Rows:
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if data := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, data


def _in_database(database: sqlite3.Connection, agent_id: str, name: str) -> list[StoredSession]:
    # One pass finds every row, so the time does not depend on which indexes the file has.
    places: dict[str, list[tuple[int, int]]] = {}
    for session_id, seq, rowid in database.execute("SELECT session_id, seq, rowid FROM transcript_events"):
        places.setdefault(session_id, []).append((seq, rowid))

    def take(session_id: str) -> list[Transcript]:
        rows = partial(_rows, database, sorted(places.pop(session_id, ())))
        return [
            Transcript(
                str(session_id),
                tr("{name}, transcript {session_id}", name=name, session_id=session_id),
                rows,
                in_database=True,
            )
        ]

    sessions: dict[str, StoredSession] = {}
    current: dict[str, list[Transcript]] = {}
    for node in map(dict, database.execute("SELECT * FROM session_nodes")):
        key, entry = str(node["session_key"]), {"spawnedBy": node.get("spawned_by")}
        # All that matters in it is in the key or in the columns too.
        with suppress(ValueError, TypeError):
            entry |= json.loads(node["entry_json"])
        sessions[key], current[key] = StoredSession(agent_id, key, entry), take(node["current_session_id"])
    windows = "SELECT session_id, session_key FROM session_windows ORDER BY created_at"
    for session_id, key in database.execute(windows):
        if session_id in places and key in sessions:
            sessions[key].transcripts += take(session_id)
    for key, session in sessions.items():
        session.transcripts += current[key]
    # A window without a node is a deleted session's.
    deleted = {session_id for session_id, _ in database.execute(windows)}
    unnamed = [StoredSession(agent_id, None, {}, take(each)) for each in list(places) if each not in deleted]
    return [*sessions.values(), *unnamed]


def _rows(database: sqlite3.Connection, places: list[tuple[int, int]]) -> Rows:
    """Yields a transcript's rows. A row that cannot be had is empty, which its reader reports as damaged."""
    query = "SELECT CAST(event_json AS BLOB), CAST(event_zstd AS BLOB) FROM transcript_events WHERE rowid = ?"
    unpacker = zstandard.ZstdDecompressor()
    for seq, rowid in places:
        data = b""
        with suppress(sqlite3.Error, zstandard.ZstdError):
            plain, packed = database.execute(query, (rowid,)).fetchone()
            data = plain or b"".join(_unpacked(unpacker, packed or b""))
        yield seq, data


def _unpacked(unpacker: zstandard.ZstdDecompressor, packed: bytes) -> Iterator[bytes]:
    size = 0
    for chunk in unpacker.read_to_iter(packed):
        if (size := size + len(chunk)) > LARGEST_ROW:
            return
        yield chunk
