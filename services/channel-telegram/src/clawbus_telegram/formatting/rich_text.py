"""Turns a `rich_message` into Markdown.

It reads the JSON itself, so that a kind of block or span that is newer than aiogram still gives its words.
"""

import textwrap
from collections.abc import Iterator
from typing import Any

# What holds a node's words, in reading order.
BLOCK_PARTS = ("summary", "text", "blocks", "items", "buttons", "caption", "credit")
SPAN_PARTS = ("text", "alternative_text", "button")
# Styles that change the meaning. The others are dropped, as they are from an ordinary message.
MARKS = {"strikethrough": "~~{}~~", "superscript": "^({})", "subscript": "_({})"}
MEDIA_BLOCKS = ("photo", "video", "animation", "audio", "voice_note", "document")


def markdown(node: Any) -> str:
    """Returns a rich message, a block or a list of blocks as Markdown."""
    match node:
        case [*blocks] if all(isinstance(block, dict) for block in blocks):
            return "\n\n".join(filter(None, map(markdown, blocks)))
        case {"type": "heading"}:
            return f"{'#' * min(node.get('size', 1), 6)} {_spans(node.get('text'))}"
        case {"type": "pre"}:
            return f"```{node.get('language', '')}\n{_spans(node.get('text'))}\n```"
        case {"type": "divider"}:
            return "---"
        case {"type": "list", "items": items}:
            return "\n".join(map(_item, items))
        case {"type": "table", "cells": rows}:
            return "\n".join(filter(None, [_spans(node.get("caption")), *_table(rows)]))
        case {"type": "blockquote" | "expandable_blockquote" | "pullquote"}:
            return quotation(_parts(node))
        case {"type": "map", "location": {"latitude": latitude, "longitude": longitude}}:
            return f"[map: latitude {latitude}, longitude {longitude}]\n{_parts(node)}".strip()
        case {"type": kind} if kind in MEDIA_BLOCKS:
            return f"[{kind.replace('_', ' ')}]\n{_parts(node)}".strip()
        case {"expression": _} | {"url": _}:
            return _spans(node)
        case dict():
            return _parts(node)
    return _spans(node)


def nodes(node: Any) -> Iterator[dict[str, Any]]:
    """Every block and span, in reading order."""
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nodes(child)


def quotation(text: str) -> str:
    """Marks each line as a Markdown quotation."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def _parts(block: dict[str, Any]) -> str:
    texts = (
        (_spans if name in ("summary", "text", "credit") else markdown)(block.get(name))
        for name in BLOCK_PARTS
    )
    return "\n".join(filter(None, texts))


def _item(item: dict[str, Any]) -> str:
    box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
    return f"{item.get('label') or '-'} {box}{textwrap.indent(_parts(item), '  ').lstrip()}"


def _table(rows: list[list[dict[str, Any]]]) -> Iterator[str]:
    """Yields a table's rows. A cell that spans others is followed by empty ones, so each value keeps its heading."""
    covered: set[tuple[int, int]] = set()
    for y, row in enumerate(rows):
        cells: list[str] = []
        for cell in row:
            while (y, len(cells)) in covered:
                cells.append("")
            below = range(y, min(y + cell.get("rowspan", 1), len(rows)))
            covered |= {
                (down, len(cells) + right) for down in below for right in range(cell.get("colspan", 1))
            }
            cells.append(_spans(cell.get("text")).replace("|", "\\|").replace("\n", " "))
        yield f"| {' | '.join(cells)} |"
        if y == 0 and any(cell.get("is_header") for cell in row):
            yield "|" + "---|" * len(cells)


def _spans(node: Any) -> str:
    match node:
        case str():
            return node
        case list():
            return "".join(map(_spans, node))
        case {"expression": expression}:
            return f"${expression}$"
        case dict():
            text = "".join(_spans(node.get(name)) for name in SPAN_PARTS)
            hidden = node.get("url") or node.get("email_address") or node.get("phone_number")
            text += f" ({hidden})" if hidden and hidden != text else ""
            return MARKS.get(node.get("type", ""), "{}").format(text)
    return ""
