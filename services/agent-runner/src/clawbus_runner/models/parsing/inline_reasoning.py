"""Separates an answer from the reasoning that some models write into it, between `<think>` tags."""

import re

OPENING_TAGS = ("<think>", "<thinking>", "<thought>")
MARK = re.compile("|".join(("`+", *OPENING_TAGS)))
LONE_CLOSING_TAG = re.compile(r"^</think>\s*\n", re.MULTILINE)
LONGEST_TAG = max(map(len, OPENING_TAGS)) + 1


class ReasoningFilter:
    """Takes `<think>` blocks out of text that arrives in pieces of any size. Tags inside code stay in the answer."""

    def __init__(self) -> None:
        self.reasoning = ""
        self._pending = ""
        self._open_tag = ""
        self._open_code = ""
        self._answering = False
        self._last = ""

    def feed(self, text: str) -> str:
        """Takes the next piece, and returns the part of the answer that is now certain."""
        searched = max(0, len(self._pending) - LONGEST_TAG)
        self._pending += text
        shown = ""
        while True:
            if self._open_tag:
                closing = self._open_tag.replace("<", "</")
                end = self._pending.find(closing, searched)
                if end < 0:
                    return shown
                self.reasoning += self._pending[:end]
                self._pending, self._open_tag = self._pending[end + len(closing) :], ""
            searched = 0
            mark = MARK.search(self._pending)
            if mark is None:
                start = self._pending.rfind("<")
                may_be_tag = start >= 0 and any(tag.startswith(self._pending[start:]) for tag in OPENING_TAGS)
                return shown + self._release(start if may_be_tag else len(self._pending))
            if mark[0].startswith("`"):
                if mark.end() == len(self._pending):
                    return shown + self._release(mark.start())
                self._open_code = "" if mark[0] == self._open_code else self._open_code or mark[0]
            elif not (self._open_code or self._is_in_a_sentence(mark)):
                shown += self._release(mark.start())
                self._pending, self._open_tag = self._pending[len(mark[0]) :], mark[0]
                continue
            shown += self._release(mark.end())

    def finish(self, *, cut_short: bool = False) -> str:
        """Returns the rest of the answer.

        A tag that was never closed opens reasoning at an answer's start, and is a mere mention further on.
        """
        if self._open_tag and (cut_short or not self._answering):
            self.reasoning += self._pending
            return ""
        return self._open_tag + self._release(len(self._pending))

    def _is_in_a_sentence(self, tag: re.Match[str]) -> bool:
        """Says whether a tag is only mentioned, as in "between <think> and </think>"."""
        before = self._last + self._pending[: tag.start()]
        return (self._answering or bool(before.strip())) and before[-1:] in tuple(" \"'(*")

    def _release(self, length: int) -> str:
        text, self._pending = self._pending[:length], self._pending[length:]
        if not self._answering:
            text = text.lstrip()
            self._answering = bool(text)
        self._last = text[-1:] or self._last
        return text


def starts_in_reasoning(text: str) -> bool:
    """Says whether a text has a closing tag only, as when the chat template wrote the opening one."""
    lone = LONE_CLOSING_TAG.search(text)
    return bool(
        lone and "<think>" not in text[: lone.start()] and text.count("```", 0, lone.start()) % 2 == 0
    )


def split(text: str, *, cut_short: bool = False) -> tuple[str, str]:
    """Returns the reasoning and the answer in a whole text."""
    if starts_in_reasoning(text):
        text = f"<think>{text}"
    reader = ReasoningFilter()
    answer = reader.feed(text) + reader.finish(cut_short=cut_short)
    # Indentation at the start of a plain answer may be meant.
    return reader.reasoning, text if answer and answer == text.lstrip() else answer
