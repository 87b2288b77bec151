"""The history that a model sees, and the ways in which it changes."""

from clawbus_common.events.history import NoteAdded
from clawbus_common.events.messages import MessageAccepted, WorkReport
from clawbus_common.events.request_format import message_of
from clawbus_common.events.session import ModelResponded, ToolFinished
from clawbus_runner.core import tokens
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import HistoryEntry, HistoryEvent

History = tuple[HistoryEntry, ...]

IMAGE_TOKENS = 1600


def entry_for(seq: int, turn: int, event: HistoryEvent) -> HistoryEntry:
    images = len(event.images) if isinstance(event, ToolFinished | NoteAdded) else 0
    response = event if isinstance(event, ModelResponded) else None
    return HistoryEntry(
        seq,
        turn,
        event,
        tokens.count_message(message_of(event)) + images * IMAGE_TOKENS,
        author=response.model if response else None,
        spoken=not response.calls if response else isinstance(event, MessageAccepted),
        has_images=images > 0,
    )


def size(history: History) -> int:
    """Returns the estimated tokens."""
    return sum([entry.tokens for entry in history])


def index_of(history: History, seq: int | None) -> int:
    """Finds an event's entry, or else the end. Entries are in the model's order, which is not always the log's."""
    return next((index for index, entry in enumerate(history) if entry.seq == seq), len(history))


def with_result(history: History, response: ModelResponded, earlier: int, entry: HistoryEntry) -> History:
    """Adds a tool's result. Results keep the order of their calls, which some providers require."""
    order = [call.id for call in response.calls]

    def position(result: HistoryEntry) -> int:
        assert isinstance(result.event, ToolFinished)
        return order.index(result.event.request)

    cut = len(history) - earlier
    return (*history[:cut], *sorted((*history[cut:], entry), key=position))


def before_note(history: History, turn: int, kind: str) -> History:
    """Returns the history up to the turn's note of this kind, or all of it if there is none."""
    for index, entry in enumerate(history):
        if entry.turn == turn and isinstance(entry.event, NoteAdded) and entry.event.kind == kind:
            return history[:index]
    return history


def with_note(history: History, entry: HistoryEntry) -> History:
    """Adds a note in place of the turn's earlier one of its kind. Recalled lines go before the question."""
    note = entry.event
    assert isinstance(note, NoteAdded)
    others = tuple(
        e
        for e in history
        if not (e.turn == entry.turn and isinstance(e.event, NoteAdded) and e.event.kind == note.kind)
    )
    own = (at for at, other in enumerate(others) if other.turn == entry.turn and note.kind == "recall")
    index = next(own, len(others))
    return (*others[:index], entry, *others[index:])


def attachment_notes(history: History, turn: int) -> list[NoteAdded]:
    notes = (entry.event for entry in history if entry.turn == turn and isinstance(entry.event, NoteAdded))
    return [note for note in notes if note.kind in ("files", "speech")]


def is_pinned(entry: HistoryEntry, turn: int) -> bool:
    """Whether an entry is part of what the running turn was asked, which is never summarised."""
    return entry.turn == turn and isinstance(entry.event, MessageAccepted | NoteAdded)


def set_aside(history: History, turn: int) -> History:
    """Takes a turn out. What it had already done is named, so that the model neither repeats nor loses it."""
    own = [entry for entry in history if entry.turn == turn]
    ran = [f"{e.name} ({e.outcome})" for entry in own if isinstance(e := entry.event, ToolFinished)]
    reports = [e.reply_to.chat for entry in own if isinstance(e := entry.event, WorkReport)]
    others = tuple(entry for entry in history if entry.turn != turn)
    first = next((entry for entry in own if isinstance(entry.event, MessageAccepted)), None)
    if not first or not (ran or reports):
        return others
    text = "[Clawbus] A turn failed here, and was removed."
    if ran:
        text += f" These tools had been called: {', '.join(dict.fromkeys(ran))}. Check before you repeat anything."
    if reports:
        text += (
            f" Results had come from these sessions, which sessions_history can read: {', '.join(reports)}."
        )
    return (*others, replace(first, pruned=text, tokens=tokens.PER_MESSAGE + tokens.count(text)))
