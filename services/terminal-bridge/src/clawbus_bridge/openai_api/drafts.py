"""Decides how much of a model's draft may be streamed, since nothing that was sent can be taken back.

A draft is dropped when its provider fails, so its start is held back for a moment. One that is dropped after
that stays in the stream, and the answer follows as a new paragraph.
"""

from itertools import pairwise

from clawbus_common.bus.progress import Progress
from clawbus_common.events.channel import ReplyReady
from clawbus_common.text.redaction import Redactor

HOLD_SECONDS = 0.75
LONGEST_PIECE = 2000


class DraftStream:
    """Turns one turn's progress into the pieces of text to stream."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._sent = ""
        self._current = ""
        """The end of what was sent: the part that the answer may still begin with."""
        self._pieces: list[str] | None = None
        """Unset while no step is followed from its start."""
        self._began: float | None = None
        self._remarks: set[str] = set()

    @property
    def sent(self) -> str:
        return self._sent

    def hear(self, progress: Progress, now: float) -> list[str]:
        """Takes an update, and returns the pieces that can be sent at once."""
        if progress.kind == "remark":
            self._remarks.add(progress.text)
            pieces, self._pieces, self._began = self._extend_to(progress.text), None, None
            return pieces
        if progress.kind == "step":
            self._pieces, self._began = None if progress.provisional else [], None
        elif progress.kind == "text" and self._pieces is not None:
            self._pieces.append(progress.text)
            self._began = now if self._began is None else self._began
        return []

    def wait(self, now: float) -> float | None:
        """Returns the seconds until held text falls due."""
        left = 0 if self._began is None else self._began + HOLD_SECONDS - now
        return left if left > 0 else None

    def due(self, now: float) -> list[str]:
        """Returns the pieces that have been held long enough."""
        if not self._pieces or self.wait(now):
            return []
        draft = "".join(self._pieces)
        safe = self._without_secrets(draft)
        pieces = [] if self._current.startswith(safe) else self._extend_to(safe)
        self._pieces = [draft]
        return pieces

    def finish(self, reply: ReplyReady) -> list[str]:
        """Returns what the stream still lacks of the reply."""
        if not (answer := reply.without(self._remarks)):
            return []
        # The log keeps an answer's leading blanks, which a draft never has.
        return self._extend_to(answer.lstrip() if self._current else answer)

    def _extend_to(self, text: str) -> list[str]:
        """Returns the pieces that make the stream end in this text."""
        pieces = []
        if not text.startswith(self._current):
            pieces, self._current = ["\n\n"], ""
        start = len(self._current)
        cuts, end = {*range(start, len(text), LONGEST_PIECE), len(text)}, 0
        for piece in self._pieces or ():
            if start < (end := end + len(piece)) < len(text):
                cuts.add(end)
        pieces += (text[a:b] for a, b in pairwise(sorted(cuts)))
        self._current, self._sent = text, self._sent + "".join(pieces)
        return pieces

    def _without_secrets(self, draft: str) -> str:
        """Redacts a draft as the log will, and leaves off an end that may be the start of a secret."""
        draft = self._redactor.text(draft)
        starts = (
            size
            for secret in self._redactor.secrets
            for size in range(1, len(secret))
            if secret[size - 1] == draft[-1:] and draft.endswith(secret[:size])
        )
        return draft[: len(draft) - max(starts, default=0)]
