"""Where the keys and the comments of a JSON5 text are. The text's syntax has been checked."""

import re
from collections.abc import Iterator

import json5

TOKEN = re.compile(
    r"""(?P<comment>//[^\r\n\u2028\u2029]*|/\*.*?\*/)"""
    r"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][{}:,]|[^][{}:,/\s\ufeff]+""",
    re.DOTALL,
)
LINE_END = re.compile(r"\r\n?|\n")


def keys_in(text: str) -> Iterator[tuple[tuple[str | int, ...], int]]:
    """Yields each member and element, with the position at which it starts. A repeated key comes twice."""
    key: list[str | int] = []
    starts_item = False
    for token in TOKEN.finditer(text):
        word = token[0]
        if token["comment"]:
            continue
        if word in ("}", "]"):
            del key[-1:]
        elif starts_item and key:
            key[-1] = key[-1] + 1 if isinstance(key[-1], int) else _name(word)
            yield tuple(key), token.start()
        if word in ("{", "["):
            key.append("" if word == "{" else -1)
        starts_item = word in ("{", "[", ",")


def comments_in(text: str) -> list[str]:
    return [token[0] for token in TOKEN.finditer(text) if token["comment"]]


def line_at(text: str, position: int) -> int:
    """Returns the number of the line that holds a position."""
    return len(LINE_END.findall(text, 0, position)) + 1


def _name(word: str) -> str:
    quoted = word if word[0] in "\"'" else f'"{word}"'
    return str(json5.loads(quoted)) if "\\" in word else quoted[1:-1]
