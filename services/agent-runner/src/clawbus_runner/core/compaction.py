"""Makes room before a request: prunes old results, lets the agent save notes, then summarises."""

from datetime import timedelta
from itertools import accumulate

from clawbus_common.events.history import Compacted, NoteAdded, ResultsPruned
from clawbus_common.events.request_format import message_of
from clawbus_common.events.session import (
    CompactionSettings,
    MessageAccepted,
    ModelRequested,
    ModelResponded,
    ModelSpec,
    Settings,
    ToolFinished,
    Written,
)
from clawbus_common.text.slash_commands import argument_of
from clawbus_runner.core import history, tokens
from clawbus_runner.core.asking import request_for
from clawbus_runner.core.fallback import is_over_budget
from clawbus_runner.core.history import History
from clawbus_runner.core.prompt import Draft, room_for
from clawbus_runner.core.state import Entry, State, Turn
from clawbus_runner.texts import TEXTS

# Shares of the room.
TRIM_FROM, CLEAR_FROM, COMPACT_FROM = 0.3, 0.5, 0.8
WORTH_FREEING = 0.1
RECENT_SHARE = 0.3
IMPORTED_SHARE = 0.6

UNPRUNED_STEPS = 3
SUMMARY_TRIES = 2
UNSUMMARISED_TURNS = 2
LONGEST_SUMMARY = 2000
TOOL_TOKENS_IN_TRANSCRIPT = 600
DROPPED = "[Earlier messages were left out here, with no summary.]"

Step = ResultsPruned | NoteAdded | ModelRequested | Compacted


def next_step(state: State, turn: Turn, settings: Settings) -> Step | None:
    compacting = turn.compacting
    if is_over_budget(turn):
        return None
    if compacting.summary:
        request, response = compacting.summary
        return _compacted(state, response.text.strip(), request.first_kept)

    primary = settings.models[0]
    room, size = room_for(state, primary), history.size(state.history)
    crowded = size > room * COMPACT_FROM
    if pruning := _pruning(state, settings, room, size, crowded):
        return pruning
    if crowded and (excess := _imported_excess(state.history, turn, room)):
        return _without_summary(state, excess)
    cut = _cut(state, turn, settings, room, crowded)
    if cut is None:
        return None
    writers = _summary_models(settings, turn)
    if not settings.compaction or not writers or compacting.failures >= SUMMARY_TRIES:
        # A passing fault should cost no history, so at first only this turn's requests are trimmed.
        if writers and state.unsummarised_turns < UNSUMMARISED_TURNS:
            return None
        return None if turn.message.command == "compact" else _without_summary(state, cut)
    may_flush = not (compacting.flushed or compacting.failures or compacting.room)
    wanted = crowded or turn.message.command == "compact"
    if settings.compaction.flush and wanted and may_flush and primary.prompt_size == "full":
        return NoteAdded(kind="flush", text=TEXTS["flush"].format(date=turn.message.heading.split()[1]))
    return _summary_request(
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
        if size - history.size(history.pruned(state.history, event)) >= room * WORTH_FREEING:
            return event
    return None


def _imported_excess(entries: History, turn: Turn, room: int) -> int:
    """How many entries an imported session drops in its first turn. Summarising them could take many calls."""
    if not all(entry.imported or history.is_pinned(entry, turn.number) for entry in entries):
        return 0
    excess = history.size(entries) - room * IMPORTED_SHARE
    before = [0, *accumulate(0 if isinstance(e.event, Compacted) else e.tokens for e in entries)]
    places = [place for place in cut_points(entries) if entries[place - 1].imported and before[place]]
    # Where only the last exchange is too long, the request shortens it.
    asked = [p for p in places if entries[p].imported and isinstance(entries[p].event, MessageAccepted)]
    fitting = (place for place in places if before[place] >= excess and entries[place].imported)
    return next(fitting, max(asked, default=0))


def _cut(state: State, turn: Turn, settings: Settings, room: int, crowded: bool) -> int | None:
    """How many entries to summarise, if any."""
    entries = state.history
    if turn.message.command == "compact":
        return len(entries) if _freed(entries, turn) else None
    if crowded:
        keep = min(
            room * RECENT_SHARE, settings.compaction.keep_recent_tokens if settings.compaction else room
        )
        places = cut_points(entries)
        cut = next(
            (place for place in places if history.size(entries[place:]) <= keep), max(places, default=0)
        )
        if _freed(entries[:cut], turn) >= room * WORTH_FREEING:
            return cut
    limit = settings.history_limit
    # Half the limit goes at once, so that the prefix stays the same, and cached, for many turns.
    if limit and turn.steps == 0 and len(entries) > limit * 1.5:
        spoken = [index for index, entry in enumerate(entries) if entry.spoken and not entry.imported]
        if len(spoken) > limit * 1.5:
            cut = next(
                (i for i in spoken[-limit:] if isinstance(entries[i].event, MessageAccepted)), spoken[-limit]
            )
            return cut if _freed(entries[:cut], turn) else None
    return None


def cut_points(entries: History) -> list[int]:
    """The places where the kept part may start: never between a call and its results."""
    return [
        i
        for i, entry in enumerate(entries)
        if i and isinstance(entry.event, MessageAccepted | ModelResponded)
    ]


def _freed(entries: History, turn: Turn) -> int:
    return sum(entry.tokens for entry in entries if not _lasts(entry, turn))


def _lasts(entry: Entry, turn: Turn) -> bool:
    return history.is_pinned(entry, turn.number) or isinstance(entry.event, Compacted)


def _summary_models(settings: Settings, turn: Turn) -> list[ModelSpec]:
    if not settings.compaction:
        return []
    models = filter(None, (settings.compaction.model, *settings.models))
    return sorted((m for m in models if m.prompt_size == "full"), key=lambda model: model.ref in turn.cooling)


def _summary_request(
    state: State, turn: Turn, settings: CompactionSettings, model: ModelSpec, cut: int
) -> ModelRequested:
    entries = state.history
    longest = min(LONGEST_SUMMARY, model.max_tokens)
    rules = TEXTS["summarise"].format(words=min(longest, history.size(entries[:cut])) // 3)
    if turn.message.command == "compact" and (wish := argument_of(turn.message.text)):
        rules += f"\n\nThe user asks of this summary: {tokens.shorten(wish, 200)}"
    room = model.context_window - model.max_tokens - tokens.count(rules) - 2 * tokens.PER_MESSAGE
    room = min(room, turn.compacting.room or room)
    lines = [_transcript_line(entry) for entry in entries[:cut]]
    # What does not fit is left to a further round, which starts from this one's summary.
    freed = [0, *accumulate(0 if _lasts(entry, turn) else entry.tokens for entry in entries[:cut])]
    places = [place for place in (*cut_points(entries[:cut]), cut) if freed[place]]
    measure = tokens.at_most if tokens.at_most("".join(lines)) + len(lines) <= room else tokens.count
    used = list(accumulate(measure(line) + 1 for line in lines))
    cut = max((place for place in places if used[place - 1] <= room), default=places[0])
    transcript = tokens.shorten("\n\n".join(filter(None, lines[:cut])), room)
    messages = ({"role": "system", "content": rules}, {"role": "user", "content": transcript})
    return request_for(
        state,
        turn,
        model.ref,
        Draft(
            tuple(Written(message=message) for message in messages),
            tokens=sum(map(tokens.count_message, messages)),
        ),
        max_tokens=model.max_tokens,
        purpose="summary",
        timeout_seconds=settings.timeout_seconds,
        first_kept=_seq_at(entries, cut),
    )


def _transcript_line(entry: Entry) -> str:
    match event := entry.event:
        case MessageAccepted():
            return f"User: {entry.pruned or message_of(event)['content']}"
        case ModelResponded():
            calls = (
                f"(calls {c.name} {tokens.shorten(c.arguments, TOOL_TOKENS_IN_TRANSCRIPT)})"
                for c in event.calls
            )
            return " ".join(("Assistant:", event.text, *calls))
        case ToolFinished():
            return f"Result of {event.name}: {tokens.shorten(event.text, TOOL_TOKENS_IN_TRANSCRIPT)}"
        case Compacted() | NoteAdded(kind="speech"):
            return event.text
        case NoteAdded(kind="files"):
            return tokens.shorten(event.text, TOOL_TOKENS_IN_TRANSCRIPT)
    return ""


def _without_summary(state: State, cut: int) -> Compacted:
    first = state.history[0].event
    earlier = first.text.partition(DROPPED)[0] if isinstance(first, Compacted) else ""
    return Compacted(
        text=_with_ongoing(state, f"{earlier.strip()}\n\n{DROPPED}".strip()),
        first_kept=_seq_at(state.history, cut),
    )


def _compacted(state: State, summary: str, first_kept: int | None) -> Compacted:
    text = TEXTS["summary"].format(summary=tokens.shorten(summary, LONGEST_SUMMARY * 2))
    return Compacted(text=_with_ongoing(state, text), first_kept=first_kept)


def _with_ongoing(state: State, text: str) -> str:
    """A model may leave this out of its summary, so code adds it."""
    awaited = (
        f"Work {work.id}, by {work.began.letter.agent_id}: {work.began.label}" for work in state.work.values()
    )
    lines = "".join(f"\n- {line}" for line in (*state.ongoing.values(), *awaited))
    return f"{text}\n\nBegun earlier, and not seen to end:{lines}" if lines else text


def _seq_at(entries: History, index: int) -> int | None:
    return entries[index].seq if index < len(entries) else None
