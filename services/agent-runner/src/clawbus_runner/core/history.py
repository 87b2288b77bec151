"""The history that a model sees, and the ways in which it changes."""

from clawbus_common.events.history import Compacted, NoteAdded, ResultsPruned
from clawbus_common.events.request_format import message_of
from clawbus_common.events.session import MessageAccepted, ModelResponded, ToolFinished
from clawbus_runner.core import tokens
from clawbus_runner.core.copying import replace
from clawbus_runner.core.state import Entry, Said

History = tuple[Entry, ...]

IMAGE_TOKENS = 1600
LONG_RESULT = 4000
KEPT_AT_EACH_END = 1500
SHORT_RESULT = 200
CLEARED = "[This old result was removed to save room. Call the tool again if you need it.]"


def entry_for(seq: int, turn: int, event: Said) -> Entry:
    images = len(event.images) if isinstance(event, ToolFinished | NoteAdded) else 0
    response = event if isinstance(event, ModelResponded) else None
    return Entry(
        seq,
        turn,
        event,
        tokens.count_message(message_of(event)) + images * IMAGE_TOKENS,
        author=response.model if response else None,
        spoken=not response.calls if response else isinstance(event, MessageAccepted),
        pictured=images > 0,
    )


def size(history: History) -> int:
    return sum([entry.tokens for entry in history])


def index_of(history: History, seq: int | None) -> int:
    """Entries stand in the order in which the model saw them, which is not always the log's."""
    return next((index for index, entry in enumerate(history) if entry.seq == seq), len(history))


def with_result(history: History, response: ModelResponded, earlier: int, entry: Entry) -> History:
    """Keeps results in the order of their calls, by which some providers match them."""
    order = [call.id for call in response.calls]

    def position(result: Entry) -> int:
        assert isinstance(result.event, ToolFinished)
        return order.index(result.event.request)

    cut = len(history) - earlier
    return (*history[:cut], *sorted((*history[cut:], entry), key=position))


def before_note(history: History, turn: int, kind: str) -> History:
    for index, entry in enumerate(history):
        if entry.turn == turn and isinstance(entry.event, NoteAdded) and entry.event.kind == kind:
            return history[:index]
    return history


def with_note(history: History, entry: Entry) -> History:
    """Recalled lines stand before the turn's messages, so that the model reads the question last."""
    note = entry.event
    assert isinstance(note, NoteAdded)
    others = tuple(
        e
        for e in history
        if not (e.turn == entry.turn and isinstance(e.event, NoteAdded) and e.event.kind == note.kind)
    )
    own = (index for index, other in enumerate(others) if other.turn == entry.turn and note.kind == "recall")
    place = next(own, len(others))
    return (*others[:place], entry, *others[place:])


def attachment_notes(history: History, turn: int) -> list[NoteAdded]:
    notes = (entry.event for entry in history if entry.turn == turn and isinstance(entry.event, NoteAdded))
    return [note for note in notes if note.kind in ("files", "speech")]


def is_pinned(entry: Entry, turn: int) -> bool:
    """What the running turn was asked stays word for word."""
    return entry.turn == turn and isinstance(entry.event, MessageAccepted | NoteAdded)


def set_aside(history: History, turn: int) -> History:
    """Takes a turn out. What it had already done is named, so that the model neither repeats nor loses it."""
    own = [entry for entry in history if entry.turn == turn]
    ran = [f"{e.name} ({e.outcome})" for entry in own if isinstance(e := entry.event, ToolFinished)]
    reports = [e.reply_to.chat for entry in own if isinstance(e := entry.event, MessageAccepted) and e.report]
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


def compacted(history: History, turn: int, seq: int, event: Compacted, *, borrowed: bool) -> History:
    cut = index_of(history, event.first_kept)
    pinned = (entry for entry in history[:cut] if is_pinned(entry, turn))
    return (replace(entry_for(seq, 0, event), borrowed=borrowed), *pinned, *history[cut:])


def pruned(history: History, event: ResultsPruned) -> History:
    cut = index_of(history, event.before)
    return (*(_pruned(entry, event.cleared) for entry in history[:cut]), *history[cut:])


def _pruned(entry: Entry, cleared: bool) -> Entry:
    result = entry.event
    if not isinstance(result, ToolFinished) or entry.pruned == CLEARED:
        return entry
    text = result.text
    if cleared and (len(text) > SHORT_RESULT or result.images):
        text = CLEARED
    elif len(text) > LONG_RESULT and entry.pruned is None:
        cut = len(text) - 2 * KEPT_AT_EACH_END
        text = f"{text[:KEPT_AT_EACH_END]}\n[... {cut:,} characters removed ...]\n{text[-KEPT_AT_EACH_END:]}"
    else:
        return entry
    return replace(entry, pruned=text, tokens=tokens.count_message(message_of(result) | {"content": text}))
