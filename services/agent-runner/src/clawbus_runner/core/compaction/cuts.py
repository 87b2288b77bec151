"""Chooses where to cut the history: what stands before the cut is summarised or dropped."""

from itertools import accumulate

from clawbus_common.events.history import Compacted
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.session import ModelResponded, Settings
from clawbus_runner.core import history
from clawbus_runner.core.history import History
from clawbus_runner.core.state import HistoryEntry, State, Turn

# Shares of the room.
WORTH_FREEING = 0.1
RECENT_SHARE = 0.3
IMPORTED_SHARE = 0.6


def imported_excess(entries: History, turn: Turn, room: int) -> int:
    """Returns how many entries an imported session drops in its first turn. A summary could take many calls."""
    if not all(entry.imported or history.is_pinned(entry, turn.number) for entry in entries):
        return 0
    excess = history.size(entries) - room * IMPORTED_SHARE
    before = [0, *accumulate(0 if isinstance(e.event, Compacted) else e.tokens for e in entries)]
    points = [point for point in cut_points(entries) if entries[point - 1].imported and before[point]]
    # Where only the last exchange is too long, the request shortens it.
    asked = [p for p in points if entries[p].imported and isinstance(entries[p].event, MessageAccepted)]
    fitting = (point for point in points if before[point] >= excess and entries[point].imported)
    return next(fitting, max(asked, default=0))


def to_summarise(state: State, turn: Turn, settings: Settings, room: int, crowded: bool) -> int | None:
    """Returns how many entries to summarise, if any."""
    entries = state.history
    if turn.message.command == "compact":
        return len(entries) if _freed(entries, turn) else None
    if crowded:
        keep = min(
            room * RECENT_SHARE, settings.compaction.keep_recent_tokens if settings.compaction else room
        )
        points = cut_points(entries)
        cut = next(
            (point for point in points if history.size(entries[point:]) <= keep), max(points, default=0)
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
    """Returns the indexes at which the kept part may start: never between a call and its results."""
    return [
        i
        for i, entry in enumerate(entries)
        if i and isinstance(entry.event, MessageAccepted | ModelResponded)
    ]


def _freed(entries: History, turn: Turn) -> int:
    return sum(entry.tokens for entry in entries if not outlasts_summary(entry, turn))


def outlasts_summary(entry: HistoryEntry, turn: Turn) -> bool:
    return history.is_pinned(entry, turn.number) or isinstance(entry.event, Compacted)
