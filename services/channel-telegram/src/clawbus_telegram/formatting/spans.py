"""Formatted text in a form that can be cut anywhere, and its spelling in Telegram's HTML."""

from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple


class Tag(NamedTuple):
    """An HTML tag that Telegram knows. `url` is a link's address."""

    name: str
    attributes: str = ""
    url: str = ""


class Span(NamedTuple):
    """A run of text with one formatting."""

    text: str
    tags: tuple[Tag, ...] = ()
    """The outermost comes first."""


def as_html(spans: Sequence[Span], depth: int = 0) -> str:
    """Spells spans in Telegram's HTML, with one tag around neighbours that share it."""
    pieces = []
    for tags, run in groupby(spans, lambda span: span.tags[depth : depth + 1]):
        if tags:
            name, attributes, _ = tags[0]
            pieces.append(f"<{name}{attributes}>{as_html(list(run), depth + 1)}</{name}>")
        else:
            pieces += [escape(span.text, quote=False) for span in run]
    return "".join(pieces)


def as_plain(spans: Sequence[Span]) -> str:
    """Spells spans without markup, with each link's address after its words."""
    pieces = []
    for url, run in groupby(spans, lambda span: "".join(tag.url for tag in span.tags)):
        text = "".join(span.text for span in run)
        pieces.append(f"{text} ({url})" if url and url != text else text)
    return "".join(pieces)
