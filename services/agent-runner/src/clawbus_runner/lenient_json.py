"""Reads JSON as models write it, with the slips whose meaning is certain."""

import json
import re
from contextlib import suppress
from typing import Any

import json5

LONGEST_OUTLINE = 20_000
"""The lenient parser is slow, so it gets the text without its strings, and only this much."""
WRAPPING = re.compile(r"\A\s*```[a-z5]*|(?:```|</\w+>|<\|\w+\|>)\s*\Z", re.IGNORECASE)
LITERAL = re.compile(
    r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|//[^\n]*|/\*.*?\*/|\b(?:True|False|None)\b""", re.DOTALL
)
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|.)|\"""", re.DOTALL)


def lenient_json(text: str) -> Any:
    """Parses JSON, JSON5, Python's literals, a fenced block or a repeated value. Raises `ValueError`."""
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 30) : error.pos + 30]
        ended = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        problem = "they end before the object is closed" if ended else f"{error.msg}, near {near!r}"
    bare = WRAPPING.sub("", text).strip()
    with suppress(ValueError):
        return _repeated(bare)
    with suppress(ValueError):
        return _json5(bare)
    raise ValueError(problem)


def _repeated(text: str) -> Any:
    """Parses a value that came with extra JSON around it.

    Some servers send an empty object first, or the whole once more, and some models close one brace too many.
    """
    decoder, values = json.JSONDecoder(strict=False), list[Any]()
    while text.strip("}] \n") and len(values) < 3:
        value, end = decoder.raw_decode(text)
        values.append(value)
        text = text[end:].lstrip()
    filled = [value for value in values if value != {}] or values
    if text.strip("}] \n") or not filled or any(value != filled[0] for value in filled):
        raise ValueError
    return filled[0]


def _json5(text: str) -> Any:
    strings: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        if found[0][0] not in "\"'":
            return PYTHON_WORDS.get(found[0], " ")
        strings.append(_string(found[0][1:-1]))
        return f'"{len(strings) - 1}"'

    def restored(value: Any) -> Any:
        match value:
            case str() if value.isdecimal():
                return strings[int(value)]
            case list():
                return [restored(item) for item in value]
            case dict():
                return {restored(key): restored(item) for key, item in value.items()}
        return value

    outline = LITERAL.sub(set_aside, text)
    if len(outline) > LONGEST_OUTLINE:
        raise ValueError
    return restored(json5.loads(outline))


def _string(inner: str) -> str:
    """Unescapes a string literal. Raises `ValueError` where its backslashes are ambiguous.

    A backslash that escapes nothing was meant, as in a regular expression. Beside real escapes, as in a Windows
    path, nobody can tell.
    """
    escapes = {found[1] for found in ESCAPE.finditer(inner) if found[1]}
    stray = {each for each in escapes if len(each) == 1 and each not in "\"'\\/bfnrt"}
    if stray and escapes - stray - set("\"'"):
        raise ValueError

    def as_json(found: re.Match[str]) -> str:
        return "'" if found[1] == "'" else f"\\{found[0]}" if found[1] in (None, *stray) else found[0]

    return str(json.loads(f'"{ESCAPE.sub(as_json, inner)}"', strict=False))
