"""Folds compaction's events into the state."""

from typing import assert_never

from clawbus_common.events.history import Compacted, FlushEnded, NoteAdded, ResultsPruned
from clawbus_common.events.request_format import message_of
from clawbus_common.events.session import ModelFailed, ModelRequested, ModelResponded, ToolFinished
from clawbus_runner.core import history, tokens
from clawbus_runner.core.copying import replace
from clawbus_runner.core.history import History
from clawbus_runner.core.prompt import room_for
from clawbus_runner.core.state import HistoryEntry, State, Turn

MOST_OVERFLOWS = 3
LEAST_ROOM = 256
LONG_RESULT = 4000
KEPT_AT_EACH_END = 1500
SHORT_RESULT = 200
CLEARED = "[This old result was removed to save room. Call the tool again if you need it.]"


def after_change(
    state: State, turn: Turn, event: NoteAdded | FlushEnded | ResultsPruned | Compacted, *, borrowed: bool
) -> State:
    """Applies one step of compaction to the history. The note is the one that begins a flush."""
    entries, compacting = state.history, turn.compacting
    match event:
        case NoteAdded():
            entries = history.with_note(entries, history.entry_for(state.head, turn.number, event))
            compacting = replace(compacting, flushing=True, flush_steps=0)
            turn = replace(turn, response=None, results=())
        case FlushEnded():
            entries = history.before_note(entries, turn.number, "flush")
            compacting = replace(compacting, flushing=False, flushed=True)
            turn = replace(turn, response=None, results=(), failures=())
        case ResultsPruned():
            entries = pruned(entries, event)
        case Compacted():
            entries = _compacted(entries, turn.number, state.head, event, borrowed=borrowed)
            if compacting.failures and not compacting.summary:
                state = replace(state, dropped_at=state.head)
            compacting = replace(compacting, summary=None, failures=0, rounds=compacting.rounds + 1)
            state = replace(state, unsummarised_turns=0)
        case _:
            assert_never(event)
    return replace(state, history=entries, turn=replace(turn, compacting=compacting))


def after_summary(
    state: State, turn: Turn, request: ModelRequested, event: ModelResponded | ModelFailed
) -> Turn:
    """Keeps a summary that is shorter than what it covers, and counts any other result as a failure."""
    compacting = turn.compacting
    covered = history.size(state.history[: history.index_of(state.history, request.first_kept)])
    if isinstance(event, ModelResponded) and 0 < tokens.count(event.text.strip()) < covered:
        return replace(turn, compacting=replace(compacting, summary=(request, event)))
    if isinstance(event, ModelFailed) and event.fault == "overflow":
        compacting = replace(compacting, room=max(covered // 2, LEAST_ROOM))
    return replace(turn, compacting=replace(compacting, failures=compacting.failures + 1))


def after_overflow(state: State, turn: Turn, event: ModelFailed) -> Turn | None:
    """Halves the room after a provider has called a request too long. Returns None if that cannot help."""
    compacting = turn.compacting
    if compacting.flushing or compacting.overflows >= MOST_OVERFLOWS:
        return None
    assert state.settings
    model = next(model for model in state.settings.models if model.ref == event.model)
    sent = min(history.size(state.history), room_for(state, model))
    if sent <= LEAST_ROOM:
        return None
    room = max(sent // 2, LEAST_ROOM)
    return replace(turn, compacting=replace(compacting, overflows=compacting.overflows + 1, room=room))


def _compacted(entries: History, turn: int, seq: int, event: Compacted, *, borrowed: bool) -> History:
    cut = history.index_of(entries, event.first_kept)
    pinned = (entry for entry in entries[:cut] if history.is_pinned(entry, turn))
    return (replace(history.entry_for(seq, 0, event), borrowed=borrowed), *pinned, *entries[cut:])


def pruned(entries: History, event: ResultsPruned) -> History:
    """Returns the history with its older tool results shortened or cleared."""
    cut = history.index_of(entries, event.before)
    return (*(_pruned(entry, event.cleared) for entry in entries[:cut]), *entries[cut:])


def _pruned(entry: HistoryEntry, cleared: bool) -> HistoryEntry:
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
