"""Cuts a reply into the messages that Telegram gets."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from clawbus_telegram.formatting.spans import Span, as_html, as_plain

# The best places to cut come first.
BREAKS = (("\n\n",), ("\n",), ("。", "！", "？", ". ", "! ", "? "), (" ", "，", "；"))
JOINER = "\u200d"
LONGEST_MESSAGE = 4096
LONGEST_CAPTION = 1024
LARGEST_HTML_BYTES = 32_768
# Telegram ignores the formatting after about this many.
MOST_TAGS = 100


@dataclass(frozen=True)
class MessageText:
    """The text of one Telegram message, formatted and plain."""

    shown: str
    """What a reader sees."""
    html: str | None = None
    """Unset when nothing is formatted."""
    spelled_out: str = ""
    """`shown`, with the addresses of its links."""

    def plain(self, limit: int = LONGEST_MESSAGE) -> str:
        """Returns the text without markup, with its links' addresses if those fit."""
        return self.spelled_out if 0 < units(self.spelled_out) <= limit else self.shown


def units(text: str) -> int:
    """Returns a text's length in UTF-16 units, as Telegram counts it."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def render(markdown: str, limit: int, *, only_code: bool = False) -> list[MessageText]:
    """Formats Markdown as messages of at most `limit` UTF-16 units. Telegram refuses a blank one, so none is."""
    # A gateway without a bot never needs the parser.
    from clawbus_telegram.formatting.markdown import spans_of

    spans = spans_of(markdown, only_code=only_code)
    return [text for text in _texts(spans, limit) if text.shown.strip()]


def _texts(spans: Sequence[Span], limit: int) -> Iterator[MessageText]:
    whole = "".join(span.text for span in spans)
    starts = [0, *accumulate(len(span.text) for span in spans)]

    def between(start: int, end: int) -> MessageText:
        piece = whole[start:end]
        start, end = end - len(piece.lstrip("\n")), start + len(piece.rstrip())
        clipped = [
            Span(whole[max(start, starts[at]) : min(end, starts[at + 1])], spans[at].tags)
            for at in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1))
        ]
        html = as_html(clipped) if any(span.tags for span in clipped) else None
        return MessageText(whole[start:end], html, as_plain(clipped))

    start = 0
    while start < len(whole):
        room = limit
        while _too_rich(text := between(start, end := _end_of_piece(whole, start, room))):
            room = max(2, room * 3 // 4)
        yield text
        start = end


def _too_rich(text: MessageText) -> bool:
    html = text.html or ""
    return html.count("</") > MOST_TAGS or len(html.encode(errors="replace")) > LARGEST_HTML_BYTES


def split(text: str, limit: int) -> Iterator[str]:
    """Cuts plain text at its best breaks, into pieces of at most `limit` units that join up to exactly `text`."""
    start = 0
    while start < len(text):
        end = _end_of_piece(text, start, limit)
        yield text[start:end]
        start = end


def _end_of_piece(text: str, start: int, limit: int) -> int:
    end = start + _fitting(text[start : start + limit], limit)
    return _cut(text, (start + end + 1) // 2, end) if end < len(text) else end


def _fitting(text: str, limit: int) -> int:
    """How many characters fit."""
    used = 0
    for count, character in enumerate(text):
        used += 2 if ord(character) > 0xFFFF else 1
        if used > limit:
            return count
    return len(text)


def _cut(text: str, earliest: int, latest: int) -> int:
    for marks in BREAKS:
        if ends := [at + len(mark) for mark in marks if (at := text.rfind(mark, earliest, latest)) >= 0]:
            return max(ends)
    return next((at for at in range(latest, earliest, -1) if not _joined(text[at - 1], text[at])), latest)


def _joined(before: str, after: str) -> bool:
    """Whether the two show as one sign: a letter and its accent, or the pieces of an emoji."""
    skin_tone = "\U0001f3fb" <= after <= "\U0001f3ff"
    return JOINER in (before, after) or skin_tone or unicodedata.category(after).startswith("M")
