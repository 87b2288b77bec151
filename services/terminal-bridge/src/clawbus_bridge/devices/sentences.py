"""Cuts Markdown into plain sentences while it is being written."""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

LONGEST_SENTENCE = 200
SCREENFUL = 2000
CLOSERS = "\"'”’」』）)*_"
END = re.compile(rf"\n|[。！？；…]++[{CLOSERS}]*+(?=.|\n)|[.!?]++[{CLOSERS}]*+(?=\s|[\u4e00-\u9fff])")
NO_END = re.compile(r"(?:^\W*\d+|\b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-Z]))\.$")
SEEMS_ENDED = re.compile(rf"(?:[。！？；…：!?]|(?<!\d)[.:])[{CLOSERS}]*\s*$")
UP_TO_A_BREATH = re.compile(r".+[,，、;:：]\s*(?!\d|/)|.+\s")
FENCE = re.compile(r"\s*(?:```|~~~)")
# Emphasis that began in one sentence and ends in another, and the box of a task list.
LEFTOVERS = re.compile(r"\*\*+|~~|`|(?<!\S)[*_]+(?=\w)|(?<=[^\w\s])[*_]+(?!\S)|(?<=\w)\*$|^\[[ xX]\] ")
URL = re.compile(r"https?://(?:www\.)?([\w.-]+)[!-~]*", re.ASCII)
EMOJI = re.compile("[\U0001f000-\U0001faff\u2600-\u27bf\ufe0f\u200d]")


@dataclass(frozen=True)
class Sentence:
    """A sentence as the display shows it, and as it is pronounced."""

    shown: str
    spoken: str = ""


class Sentences:
    """Splits one text, which may arrive in any pieces."""

    def __init__(self) -> None:
        self._rest = ""
        self._in_code = False

    @property
    def seems_ended(self) -> bool:
        """Whether the text so far closes a sentence, unless what follows says otherwise."""
        return bool(SEEMS_ENDED.search(self._rest)) and not NO_END.search(self._rest)

    def feed(self, text: str) -> list[Sentence]:
        """Takes more text, and returns the sentences that it completes."""
        self._rest += text
        found = []
        while end := self._next_end():
            piece, self._rest = self._rest[:end], self._rest[end:]
            found += self._plain(piece)
        return found

    def finish(self, text: str = "") -> list[Sentence]:
        """Takes the last text, and returns all that is left."""
        found = self.feed(text)
        piece, self._rest = self._rest, ""
        return found + self._plain(piece)

    def _next_end(self) -> int | None:
        head = self._rest[: LONGEST_SENTENCE + 1]
        is_code = self._in_code or FENCE.match(head)
        for end in END.finditer(head):
            if end[0] == "\n" or not (is_code or NO_END.search(head, 0, end.end())):
                return end.end()
        if len(head) <= LONGEST_SENTENCE:
            return None
        breath = UP_TO_A_BREATH.match(head)
        return breath.end() if breath else LONGEST_SENTENCE

    def _plain(self, piece: str) -> list[Sentence]:
        if FENCE.match(piece) and piece.count("```") < 2:
            self._in_code = not self._in_code
            return []
        if self._in_code:
            return [Sentence(piece.strip())] if piece.strip() else []
        shown = _without_markup(piece.strip())
        spoken = EMOJI.sub("", URL.sub(r"\1", shown)).strip()
        if any(map(str.isalnum, spoken)):
            return [Sentence(shown, spoken)]
        return [Sentence(shown)] if EMOJI.search(shown) else []


def for_display(text: str) -> list[Sentence]:
    """Cuts unspoken text into screenfuls, since a display shows only the latest piece."""
    plain = re.sub("(?<=[。！？；：]) ", "", " ".join(each.shown for each in Sentences().finish(text)))
    return [Sentence(plain[start : start + SCREENFUL]) for start in range(0, len(plain), SCREENFUL)]


def _without_markup(line: str) -> str:
    if line.startswith("|") or line.endswith("|"):
        line = ", ".join(filter(None, map(str.strip, line.split("|"))))
    # A number that looks like a list's may be the answer, so it stays.
    line = re.sub(r"^(\d+)(?=[.)])", r"\1\\", line)
    words = (
        part.content
        for block in _parser().parse(line)
        for part in block.children or ()
        if part.type in ("text", "code_inline", "image")
    )
    return LEFTOVERS.sub("", "".join(words)).strip()


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
