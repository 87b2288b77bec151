"""Keeps a file tool from losing notes by accident."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from clawbus_common.access.audiences import NOTE_SUFFIXES, SHARED
from clawbus_common.events.session import ModelResponded, ToolFinished
from clawbus_runner.tools.editing.text_file import loosely
from clawbus_runner.tools.tool import ToolContext, ToolError
from clawbus_runner.workspace.prompt_files import LEADING_COMMENT

# Shared memory is left out: each of its versions is in the log.
NOTE = re.compile(rf"(?:memory|user)\.md|(?!{SHARED}/)memory/.+\.(?:md|markdown|txt)", re.IGNORECASE)
DAILY_NOTE = re.compile(r"memory/\d{4}-\d\d-\d\d.*", re.IGNORECASE)
ONLY_ADDED = " In this step nothing is replaced, so the new text was added at the end."
UNREAD_KEPT = (
    " It held notes that you have not read, so they were kept and yours were added at the end. "
    "To replace them, read the file first."
)


def applies(path: str, context: ToolContext) -> bool:
    return bool(note_name(path, context)) or is_flushing(context)


def protected(
    earlier: bytes, data: bytes, path: str, context: ToolContext, quoted: Sequence[str] = ()
) -> tuple[bytes, str]:
    """Returns what to save when `data` is to replace a file, and a remark for the model.

    `quoted` are the lines that a patch takes out by name. What it leaves in place is not added a second time.
    """
    if not applies(path, context) or not (lost := _lost_lines(earlier, data)):
        return data, ""
    added = _new_lines(earlier, data) if quoted else data
    if is_flushing(context):
        return added_in_flush(earlier, added, path), ONLY_ADDED
    named = {loosely(line).lstrip() for line in quoted}
    if not (lost := {line for line in lost if loosely(line).lstrip() not in named}):
        return data, ""
    if not _has_seen(lost, note_name(path, context) or "", context):
        return appended(earlier, added), UNREAD_KEPT
    return data, f" {len(lost)} of its earlier lines are gone. If you meant only to add, put them back."


def appended(earlier: bytes, data: bytes) -> bytes:
    return earlier + (b"\n" if data and earlier and not earlier.endswith(b"\n") else b"") + data


def added_in_flush(earlier: bytes, data: bytes, path: str) -> bytes:
    if not path.lower().endswith((*NOTE_SUFFIXES, ".txt")):
        raise ToolError(f"In this step you can only add to notes, so {path} was not changed.")
    return appended(earlier, data)


def is_flushing(context: ToolContext) -> bool:
    """Says whether this is the silent step before a compaction, in which nobody would see a loss."""
    return bool(context.state.turn and context.state.turn.compacting.flushing)


def note_name(path: str, context: ToolContext) -> str | None:
    """Returns a note's path in the workspace, however it was spelt, or None for any other file."""
    workspace, real = context.folders.workspace, context.folders.locate(path, writing=True)[1]
    name = real.relative_to(workspace).as_posix() if real.is_relative_to(workspace) else ""
    return name if NOTE.fullmatch(name) else None


def _lost_lines(earlier: bytes, data: bytes) -> set[str]:
    """Returns the lines of a file that its new content lacks."""
    before, after = (each.decode("utf-8-sig", errors="replace") for each in (earlier, data))
    return _lines(LEADING_COMMENT.sub("", before)) - _lines(after)


def _new_lines(earlier: bytes, data: bytes) -> bytes:
    known = set(earlier.splitlines())
    return b"".join(line for line in data.splitlines(keepends=True) if line.rstrip(b"\r\n") not in known)


def _has_seen(lines: set[str], note: str, context: ToolContext) -> bool:
    """Says whether the model had all these lines before it when it made the call."""
    unseen = set(map(context.config.redactor.text, lines))
    for text in _in_view(context, own_writing=not DAILY_NOTE.fullmatch(note)):
        unseen -= _lines(text)
    return not unseen


def _in_view(context: ToolContext, *, own_writing: bool) -> Iterator[str]:
    """Yields the texts that the model has seen: the prompt, tools' results and perhaps what it wrote.

    A day's notes only grow, so having written some is no sign that the model means to drop them.
    """
    state = context.state
    if "full" in state.prompts:
        yield state.prompts["full"][1].system
    response = state.turn and state.turn.response
    for entry in takewhile(lambda entry: entry.event != response, state.history):
        if isinstance(event := entry.event, ToolFinished):
            yield event.text if entry.pruned is None else entry.pruned
        elif isinstance(event, ModelResponded) and own_writing:
            values = (value for call in event.calls for value in json.loads(call.arguments).values())
            yield from (value for value in values if isinstance(value, str))


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()} - {""}
