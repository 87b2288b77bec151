"""Keeps a `write` or an `edit` from losing notes by accident."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile

from clawbus_common.access.audiences import SHARED
from clawbus_common.events.session import ModelResponded, ToolFinished
from clawbus_runner.tools.tool import ToolContext
from clawbus_runner.workspace.prompt_files import LEADING_COMMENT

# Shared memory is left out: each of its versions is in the log.
NOTE = re.compile(rf"(?:memory|user)\.md|(?!{SHARED}/)memory/.+\.(?:md|markdown|txt)", re.IGNORECASE)
DAILY_NOTE = re.compile(r"memory/\d{4}-\d\d-\d\d.*", re.IGNORECASE)


def is_flushing(context: ToolContext) -> bool:
    """Says whether this is the silent step before a compaction, in which nobody would see a loss."""
    return bool(context.state.turn and context.state.turn.compacting.flushing)


def note_name(path: str, context: ToolContext) -> str | None:
    """Returns a note's path in the workspace, however it was spelt, or None for any other file."""
    workspace, real = context.folders.workspace, context.folders.locate(path, writing=True)[1]
    name = real.relative_to(workspace).as_posix() if real.is_relative_to(workspace) else ""
    return name if NOTE.fullmatch(name) else None


def lost_lines(earlier: bytes, content: str) -> set[str]:
    """Returns the lines of a file that its new content lacks."""
    return _lines(LEADING_COMMENT.sub("", earlier.decode("utf-8-sig", errors="replace"))) - _lines(content)


def has_seen(lines: set[str], note: str, context: ToolContext) -> bool:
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
