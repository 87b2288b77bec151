"""Decides whether a file that a turn can reach may also leave it."""

from collections.abc import Iterator
from datetime import datetime

from clawbus_common.access.attachments import inbox_of
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.channel import Occasion, TurnOptions
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.messages import CommandExit, DelegatedTask, ScheduledTask, UserMessage
from clawbus_common.events.session import ModelResponded, ToolFinished
from clawbus_common.history.task_results import CLOCK_SLACK_SECONDS
from clawbus_common.text.i18n import tr
from clawbus_common.text.media_lines import is_named_in
from clawbus_runner.core.state import State, Turn
from clawbus_runner.workspace.handover import OutgoingFile

READING_TOOLS = ("read", "exec", "message")


def check_may_read(state: State, turn: Turn, file: OutgoingFile) -> None:
    """Refuses an old file to a turn that has no tool to read it with, such as a hook's."""
    offered = (tool["function"]["name"] for _, prompt in state.prompts.values() for tool in prompt.tools)
    was_received = file.inside.startswith(f"{inbox_of(subjects.session(turn.message.session_key))}/")
    if not (was_received or _is_new(turn, file) or any(name in READING_TOOLS for name in offered)):
        raise ClawbusError(tr("it is not a file that this session may read"))


def check_not_quoted(state: State, turn: Turn, path: str, file: OutgoingFile) -> None:
    """Refuses an old file whose `MEDIA:` line the model may only be repeating from a page or a stranger.

    A file that this task made is no secret from its caller, and skills print such a line for theirs.
    """
    if not _is_new(turn, file) and any(is_named_in(text, path) for text in _foreign_texts(state, turn)):
        raise ClawbusError(tr("the line that names it was quoted from a page, a file or someone else"))


def _is_new(turn: Turn, file: OutgoingFile) -> bool:
    return file.changed >= _asked_at(turn).timestamp() - CLOCK_SLACK_SECONDS


def _asked_at(turn: Turn) -> datetime:
    first = turn.messages[0]
    if isinstance(first.message, CommandExit):
        return first.message.asked_at
    return first.time if turn.reports else turn.began


def _foreign_texts(state: State, turn: Turn) -> Iterator[str]:
    """Yields what the model has read that neither it, nor the owner or one of their agents, wrote to it."""
    for entry in state.history:
        match event := entry.event:
            case ModelResponded() | Compacted() | NoteAdded(kind="recall") | DelegatedTask():
                continue
            case UserMessage() if event.from_owner:
                # What they reply to comes with their own words, as a quotation.
                yield "\n".join(line for line in event.text.split("\n") if line.startswith(">"))
            case ToolFinished(name="exec" | "process") if entry.turn != turn.number:
                # An earlier task's picture may be asked for again.
                continue
            case ToolFinished(name="memory_search" | "memory_get" | "sessions_history"):
                continue
            case ScheduledTask(options=TurnOptions(occasion=Occasion(kind="job" | "heartbeat"))):
                continue
            case _:
                yield event.text
