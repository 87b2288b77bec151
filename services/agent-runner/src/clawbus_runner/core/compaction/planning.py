"""Decides the next step of compaction."""

from datetime import timedelta

from clawbus_common.events.history import Compacted, NoteAdded, ResultsPruned
from clawbus_common.events.session import (
    ModelRequested,
    ModelResponded,
    Settings,
    TurnEnded,
)
from clawbus_common.text.i18n import translate
from clawbus_runner.core import history
from clawbus_runner.core.compaction import cuts, folding, summaries
from clawbus_runner.core.fallback import is_over_budget, why_none_answered
from clawbus_runner.core.prompt import room_for
from clawbus_runner.core.replies.final import end_turn
from clawbus_runner.core.state import State, Turn
from clawbus_runner.texts import TEXTS

# Shares of the room, which is the number of tokens that the history may take.
TRIM_FROM, CLEAR_FROM, COMPACT_FROM = 0.3, 0.5, 0.8

UNPRUNED_STEPS = 3
MOST_FLUSH_STEPS = 3
SUMMARY_TRIES = 2
UNSUMMARISED_TURNS = 2

Step = ResultsPruned | NoteAdded | ModelRequested | Compacted


def next_step(state: State, turn: Turn, settings: Settings) -> Step | None:
    """Returns what must happen before the model is asked, or None when the history may be sent as it is."""
    compacting = turn.compacting
    if is_over_budget(turn):
        return None
    if compacting.summary:
        request, response = compacting.summary
        return summaries.compacted(state, response.text.strip(), request.first_kept)

    primary = settings.models[0]
    room, size = room_for(state, primary), history.size(state.history)
    crowded = size > room * COMPACT_FROM
    if pruning := _pruning(state, settings, room, size, crowded):
        return pruning
    if crowded and (excess := cuts.imported_excess(state.history, turn, room)):
        return summaries.dropped(state, excess)
    cut = cuts.to_summarise(state, turn, settings, room, crowded)
    if cut is None:
        return None
    writers = summaries.models_for(settings, turn)
    if not settings.compaction or not writers or compacting.failures >= SUMMARY_TRIES:
        # A passing fault should cost no history, so at first only this turn's requests are trimmed.
        if writers and state.unsummarised_turns < UNSUMMARISED_TURNS:
            return None
        return None if turn.message.command == "compact" else summaries.dropped(state, cut)
    may_flush = not (compacting.flushed or compacting.failures or compacting.room)
    wanted = crowded or turn.message.command == "compact"
    if settings.compaction.flush and wanted and may_flush and primary.prompt_size == "full":
        return NoteAdded(kind="flush", text=TEXTS["flush"].format(date=turn.message.heading.split()[1]))
    return summaries.request(
        state, turn, settings.compaction, writers[compacting.failures % len(writers)], cut
    )


def _pruning(state: State, settings: Settings, room: int, size: int, crowded: bool) -> ResultsPruned | None:
    if settings.prune_after_seconds is None or size < room * TRIM_FROM:
        return None
    # While the provider's cache is warm, changing the history costs more than it saves.
    if not crowded and state.now - state.last_response < timedelta(seconds=settings.prune_after_seconds):
        return None
    steps = [entry.seq for entry in state.history if isinstance(entry.event, ModelResponded)]
    if len(steps) <= UNPRUNED_STEPS:
        return None
    for cleared in (False, True) if size >= room * CLEAR_FROM else (False,):
        event = ResultsPruned(before=steps[-UNPRUNED_STEPS], cleared=cleared)
        if size - history.size(folding.pruned(state.history, event)) >= room * cuts.WORTH_FREEING:
            return event
    return None


def is_flush_over(turn: Turn) -> bool:
    """Whether the agent has finished saving its notes, has failed to, or has had its steps."""
    has_finished = turn.response is not None and not turn.response.calls
    return has_finished or bool(turn.failures) or turn.compacting.flush_steps >= MOST_FLUSH_STEPS


def report(state: State, turn: Turn) -> TurnEnded:
    """Ends a `/compact` turn by saying how it went."""
    language = turn.message.language
    if is_over_budget(turn):
        return end_turn(turn, why_none_answered(turn), "budget")
    if turn.compacting.failures:
        text = translate(language, "The model gave no usable summary, so nothing more was compacted.")
        return end_turn(turn, text, "model")
    if not turn.compacting.rounds:
        text = translate(language, "There is nothing to compact, or no model here that can summarise.")
    else:
        size = history.size(state.history)
        text = translate(language, "Compacted. The conversation now takes about {size:,} tokens.", size=size)
    return end_turn(turn, text)
