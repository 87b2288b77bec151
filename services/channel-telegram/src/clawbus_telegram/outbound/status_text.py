"""The text of a turn's status message."""

from collections.abc import Sequence

from clawbus_telegram.formatting.parts import split

# Together they stay within a message's 4096 UTF-16 units.
MOST_LINES = 12
LONGEST_LINE = 300


def status_text(notes: Sequence[str]) -> str:
    """The latest notes, a line each."""
    lines = [_line(note) for note in notes[-MOST_LINES:]]
    earlier = len(notes) - len(lines)
    return "\n".join([f"… +{earlier}", *lines] if earlier else lines)


def _line(note: str) -> str:
    note = " ".join(note.split())
    start = next(split(note, LONGEST_LINE), "")
    return start if start == note else f"{start}…"
