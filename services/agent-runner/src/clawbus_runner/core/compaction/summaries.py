"""Asks a model for a summary, and makes the event that puts it in the place of older messages."""

from itertools import accumulate

from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.request_format import message_of
from clawbus_common.events.session import (
    CompactionSettings,
    ModelRequested,
    ModelResponded,
    ModelSpec,
    Settings,
    ToolFinished,
    Written,
)
from clawbus_common.text.slash_commands import argument_of
from clawbus_runner.core import history, tokens
from clawbus_runner.core.compaction.cuts import cut_points, outlasts_summary
from clawbus_runner.core.history import History
from clawbus_runner.core.prompt import PromptDraft, request_for
from clawbus_runner.core.state import HistoryEntry, State, Turn
from clawbus_runner.texts import TEXTS

LONGEST_SUMMARY = 2000
TOOL_TOKENS_IN_TRANSCRIPT = 600
DROPPED = "[Earlier messages were left out here, with no summary.]"


def models_for(settings: Settings, turn: Turn) -> list[ModelSpec]:
    """Returns the models that can write a summary, in the order in which to try them."""
    if not settings.compaction:
        return []
    models = filter(None, (settings.compaction.model, *settings.models))
    return sorted((m for m in models if m.prompt_size == "full"), key=lambda model: model.ref in turn.cooling)


def request(
    state: State, turn: Turn, settings: CompactionSettings, model: ModelSpec, cut: int
) -> ModelRequested:
    """Asks for a summary of the first `cut` entries, or of as many of them as fit the model."""
    entries = state.history
    longest = min(LONGEST_SUMMARY, model.max_tokens)
    rules = TEXTS["summarise"].format(words=min(longest, history.size(entries[:cut])) // 3)
    if turn.message.command == "compact" and (wish := argument_of(turn.message.text)):
        rules += f"\n\nThe user asks of this summary: {tokens.shorten(wish, 200)}"
    room = model.context_window - model.max_tokens - tokens.count(rules) - 2 * tokens.PER_MESSAGE
    room = min(room, turn.compacting.room or room)
    lines = [_transcript_line(entry) for entry in entries[:cut]]
    # What does not fit is left to a further round, which starts from this one's summary.
    freed = [0, *accumulate(0 if outlasts_summary(entry, turn) else entry.tokens for entry in entries[:cut])]
    points = [point for point in (*cut_points(entries[:cut]), cut) if freed[point]]
    measure = tokens.at_most if tokens.at_most("".join(lines)) + len(lines) <= room else tokens.count
    used = list(accumulate(measure(line) + 1 for line in lines))
    cut = max((point for point in points if used[point - 1] <= room), default=points[0])
    transcript = tokens.shorten("\n\n".join(filter(None, lines[:cut])), room)
    messages = ({"role": "system", "content": rules}, {"role": "user", "content": transcript})
    return request_for(
        state,
        turn,
        model.ref,
        PromptDraft(
            tuple(Written(message=message) for message in messages),
            tokens=sum(map(tokens.count_message, messages)),
        ),
        max_tokens=model.max_tokens,
        purpose="summary",
        timeout_seconds=settings.timeout_seconds,
        first_kept=_seq_at(entries, cut),
    )


def _transcript_line(entry: HistoryEntry) -> str:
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


def dropped(state: State, cut: int) -> Compacted:
    """Drops the first `cut` entries with no summary. An earlier summary stays."""
    first = state.history[0].event
    earlier = first.text.partition(DROPPED)[0] if isinstance(first, Compacted) else ""
    return Compacted(
        text=_with_ongoing(state, f"{earlier.strip()}\n\n{DROPPED}".strip()),
        first_kept=_seq_at(state.history, cut),
    )


def compacted(state: State, summary: str, first_kept: int | None) -> Compacted:
    text = TEXTS["summary"].format(summary=tokens.shorten(summary, LONGEST_SUMMARY * 2))
    return Compacted(text=_with_ongoing(state, text), first_kept=first_kept)


def _with_ongoing(state: State, text: str) -> str:
    """Adds the work that is still going on, which a model may leave out of its summary."""
    awaited = (
        f"Work {work.id}, by {work.began.message.agent_id}: {work.began.label}"
        for work in state.work.values()
    )
    lines = "".join(f"\n- {line}" for line in (*state.ongoing.values(), *awaited))
    return f"{text}\n\nBegun earlier, and not seen to end:{lines}" if lines else text


def _seq_at(entries: History, index: int) -> int | None:
    return entries[index].seq if index < len(entries) else None
