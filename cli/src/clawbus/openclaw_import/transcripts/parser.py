"""Reads the active branch of one OpenClaw transcript, as a history that any provider accepts."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from clawbus.openclaw_import.transcripts.stores import Transcript
from clawbus_common.events import subjects
from clawbus_common.events.imports import ImportedMessage
from clawbus_common.events.request_format import portable_id
from clawbus_common.events.session import Json, ToolCall
from clawbus_common.text.i18n import tr

# 2026.3 puts these before a chat message's text, after any lines about system events or media.
METADATA = re.compile(
    r"^(?:Conversation info|Sender) \(untrusted metadata\):\n```json\n(\{.*?\})\n```\n*", re.M | re.S
)
NO_RESULT = "No result was recorded for this call. It may have taken effect, so check before you repeat it."
DELIVERED = "openclaw/delivery-mirror"
MOST_NAMED_ROWS = 20
SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]")
DAMAGE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True, slots=True)
class TranscriptLine:
    """One message of a transcript, with its row."""

    row: int
    message: ImportedMessage
    pictures: tuple[str, ...] = ()
    """In base64."""
    about: Json = field(default_factory=dict)
    """What OpenClaw noted of a user's message: its sender and its chat."""
    first_kept: int = 0
    """For a summary: the first row that it does not cover."""


def read_transcript(transcript: Transcript, problems: list[str]) -> Iterator[TranscriptLine | None]:
    """Yields a transcript's messages, and None for each reset. It reads the rows twice rather than hold them."""
    damaged: list[int] = []
    try:
        yield from _with_results(_lines(transcript, damaged))
    except OSError as error:
        problems.append(tr("{name} cannot be read: {cause}.", name=transcript.name, cause=error.strerror))
    damaged.sort()
    problems += (
        tr("{location} is damaged, and left out.", location=transcript.location(row))
        for row in damaged[:MOST_NAMED_ROWS]
    )
    if (more := len(damaged) - MOST_NAMED_ROWS) > 0:
        problems.append(
            tr(
                "{location} is the first of {more:,} more.",
                location=transcript.location(damaged[MOST_NAMED_ROWS]),
                more=more,
            )
        )


def _entry(data: bytes) -> Json:
    entry: Json = json.loads(data)
    # JavaScript cuts text in the middle of an emoji, and half of one cannot be stored.
    if SURROGATE.search(data):
        entry = json.loads(json.dumps(entry, ensure_ascii=False).encode(errors="replace"))
    if not isinstance(entry["type"], str):
        raise TypeError
    return entry


def _branch(transcript: Transcript, damaged: list[int]) -> tuple[set[int], set[int], dict[str, int]]:
    """Returns the rows on the way to the last one, those among them that begin anew, and the row of each id."""
    parents: dict[int, int | None] = {}
    rows: dict[str, int] = {}
    roots: set[int] = set()
    last = None
    for row, data in transcript.rows():
        try:
            entry = _entry(data)
        except DAMAGE:
            damaged.append(row)
            continue
        if entry["type"] == "session":
            continue
        parent = entry.get("targetId" if entry["type"] == "leaf" else "parentId", "")
        if parent is None:
            roots.add(row)
        # Where the parent is lost, the row before it most likely was the grandparent.
        parents[row] = rows.get(str(parent), last)
        last = rows[str(entry.get("id") or row)] = row
    active = set()
    while last is not None:
        active.add(last)
        last = parents[last]
    return active, roots, rows


def _lines(transcript: Transcript, damaged: list[int]) -> Iterator[TranscriptLine | None]:
    active, roots, rows = _branch(transcript, damaged)
    prefix, time = subjects.token(transcript.id)[:12], datetime.fromtimestamp(0, UTC)
    for row, data in transcript.rows():
        if row not in active:
            continue
        try:
            entry = _entry(data)
            if row in roots or entry["type"] == "reset":
                yield None
            time = _time_of(entry) or time
            line = _line(row, entry, {"id": f"{prefix}:{entry.get('id') or row}", "time": time}, rows)
        except DAMAGE:
            damaged.append(row)
            continue
        if line and (line.message.text.strip() or line.message.calls or line.message.role == "tool"):
            yield line


def _time_of(entry: Json) -> datetime | None:
    with suppress(*DAMAGE):
        return datetime.fromisoformat(entry["timestamp"]).astimezone(UTC)
    with suppress(*DAMAGE, OSError):
        return datetime.fromtimestamp(entry["message"]["timestamp"] / 1000, UTC)
    return None


def _line(row: int, entry: Json, basics: Json, rows: dict[str, int]) -> TranscriptLine | None:
    match entry["type"]:
        case "message":
            return _message(row, entry["message"], basics)
        case "compaction":
            summary = ImportedMessage(**basics, role="summary", text=entry["summary"])
            return TranscriptLine(row, summary, first_kept=rows.get(str(entry.get("firstKeptEntryId")), 0))
        case "branch_summary":
            return TranscriptLine(row, ImportedMessage(**basics, role="note", text=entry["summary"]))
        # What changes with each turn is not for later ones.
        case "custom_message" if "runtime-context" not in str(entry.get("customType")):
            text, pictures = _content(entry["content"])
            return TranscriptLine(row, ImportedMessage(**basics, role="note", text=text), pictures)
    return None


def _message(row: int, message: Json, basics: Json) -> TranscriptLine | None:
    text, pictures = _content(message.get("content"))
    match message["role"]:
        case "user":
            about: Json = {}
            for block in METADATA.findall(text)[:2]:
                with suppress(ValueError):
                    about = json.loads(block) | about
            # 2026.9 notes the sender beside the text, so there such a block is the user's own writing.
            if "__openclaw" in message:
                about = dict(message["__openclaw"])
            elif about:
                # The block about the sender may be the only one.
                about.setdefault("sender_id", about.get("id"))
                text = METADATA.sub("", text, count=2)
            if not text.strip() and (pictures or message.get("MediaPath") or about.get("media")):
                text = "[An attachment]"
            return TranscriptLine(row, ImportedMessage(**basics, role="user", text=text), pictures, about)
        case "assistant":
            blocks = message["content"] if isinstance(message.get("content"), list) else []
            wanted = [block for block in blocks if block.get("type") == "toolCall"]
            calls = tuple(_call(block, f"{basics['id']} {place}") for place, block in enumerate(wanted))
            model = "/".join(filter(None, (message.get("provider"), message.get("model"))))
            return TranscriptLine(
                row, ImportedMessage(**basics, role="assistant", text=text, author=model, calls=calls)
            )
        case "toolResult":
            result = ImportedMessage(
                **basics,
                role="tool",
                text=text or "(no text)",
                author=_tool_name(message.get("toolName")),
                request=str(message.get("toolCallId")),
                outcome="error" if message.get("isError") else "ok",
            )
            return TranscriptLine(row, result, pictures)
    return None


def _content(content: Any) -> tuple[str, tuple[str, ...]]:
    """Returns a message's text and pictures.

    Reasoning is left out: its signatures are of no use to another request.
    """
    if content is None or isinstance(content, str):
        return content or "", ()
    texts = (block["text"] for block in content if block.get("type") == "text")
    pictures = (str(block["data"]) for block in content if block.get("type") == "image" and "data" in block)
    return "\n".join(texts), tuple(pictures)


def _call(block: Json, place: str) -> ToolCall:
    arguments = block.get("arguments")
    return ToolCall(
        id=f"i{subjects.token(place)[:16]}",
        provider_id=str(block.get("id")),
        name=_tool_name(block.get("name")),
        arguments=json.dumps(arguments if isinstance(arguments, dict) else {}, ensure_ascii=False),
    )


def _tool_name(name: object) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(name or "unknown"))[:64]


def _with_results(lines: Iterator[TranscriptLine | None]) -> Iterator[TranscriptLine | None]:
    """Puts exactly one result after each call."""
    step: list[TranscriptLine] = []
    last_answer = ""
    for line in lines:
        message = line.message if line else None
        # OpenClaw copies what it sends to the chat into the transcript, even in the middle of a step.
        is_copy = message is not None and message.author == DELIVERED
        if message and is_copy and message.text == last_answer:
            continue
        if line and step and (is_copy or line.message.role == "tool"):
            step.append(line)
            continue
        yield from _settled(step)
        step = []
        last_answer = message.text if message and message.role == "assistant" else ""
        if line and line.message.calls:
            step = [line]
        else:
            yield line and _without_call(line)
    yield from _settled(step)


def _settled(step: list[TranscriptLine]) -> Iterator[TranscriptLine]:
    if not step:
        return
    asked, *later = step
    # Providers differ in which ids they take, and some repeat theirs.
    calls = tuple(c.model_copy(update={"provider_id": portable_id(c.id)}) for c in asked.message.calls)
    yield changed(asked, calls=calls)
    for call in asked.message.calls:
        if result := next((line for line in later if line.message.request == call.provider_id), None):
            later.remove(result)
            yield changed(result, request=call.id, author=call.name)
        else:
            missing = {"id": call.id, "role": "tool", "text": NO_RESULT, "outcome": "unknown", "calls": ()}
            yield changed(asked, **missing, request=call.id, author=call.name)
    yield from map(_without_call, later)


def _without_call(line: TranscriptLine) -> TranscriptLine:
    result = line.message
    if result.role != "tool":
        return line
    return changed(line, role="note", request="", text=f"[A result of {result.author}] {result.text}")


def changed(line: TranscriptLine, **fields: object) -> TranscriptLine:
    """Returns a copy of a line with these fields of its message replaced."""
    return replace(line, message=line.message.model_copy(update=fields))
