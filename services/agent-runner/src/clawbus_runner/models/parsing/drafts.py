"""Chooses how much of a streamed answer may be shown before its end."""

from clawbus_runner.models.parsing.arguments import well_formed
from clawbus_runner.models.parsing.inline_reasoning import ReasoningFilter
from clawbus_runner.models.parsing.written_calls import ANY_MARK, BARE_JSON, MARKS

LONGEST_MARK = max(map(len, MARKS))
JSON_OPENING = 32
"""Enough of an answer that starts with a brace to see its first key."""


class DraftFilter:
    """Passes streamed text on, without reasoning, and stops at whatever may be a tool call written as text.

    Only the whole answer shows whether it was one.
    """

    def __init__(self, *, may_start_in_reasoning: bool = False) -> None:
        self._reasoning = ReasoningFilter()
        self._undecided: str | None = "" if may_start_in_reasoning else None
        self._shown: list[str] = []
        self._pending = ""
        self._stopped = False

    def feed(self, text: str, *, reasoned_apart: bool = False) -> str:
        """Takes the next piece, and returns the text that can now be shown.

        `reasoned_apart` says that the server sends reasoning in a field of its own.
        """
        if self._undecided is not None:
            self._undecided += text
            _, closed, answer = self._undecided.partition("</think>")
            if not (closed or reasoned_apart):
                return ""
            text, self._undecided = answer if closed else self._undecided, None
        if self._stopped:
            return ""
        pending = self._pending + self._reasoning.feed(text)
        certain = pending[: self._certain_length(pending)].rstrip()
        self._pending = pending[len(certain) :]
        self._shown += filter(None, [certain])
        return certain

    def rest_of(self, answer: str) -> str:
        """Returns what has not been shown yet of the final answer."""
        shown, answer = well_formed("".join(self._shown)), answer.lstrip()
        return answer[len(shown) :] if answer.startswith(shown) else ""

    def _certain_length(self, text: str) -> int:
        if not self._shown and text.lstrip("[ \n")[:1] in ("{", ""):
            self._stopped = bool(BARE_JSON.match(text))
            if self._stopped or len(text) < JSON_OPENING:
                return 0
        if mark := ANY_MARK.search(text):
            self._stopped = True
            return mark.start()
        for start in range(max(0, len(text) - LONGEST_MARK), len(text)):
            if text[start] in "<[" and any(each.startswith(text[start:].lower()) for each in MARKS):
                return start
        return len(text)
