"""Reads a tool call's name and arguments as a model wrote them, where their meaning is certain.

Nothing is ever completed: a file's text that was cut off would pass for the whole of it.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import json5

DEEPEST = 64
LONGEST_OUTLINE = 20_000
"""The lenient parser is slow, so it gets the text without its strings, and only this much."""
WRAPPING = re.compile(r"\A\s*```[a-z5]*|(?:```|</\w+>|<\|\w+\|>)\s*\Z", re.IGNORECASE)
LITERAL = re.compile(
    r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|//[^\n]*|/\*.*?\*/|\b(?:True|False|None)\b""", re.DOTALL
)
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|.)|\"""", re.DOTALL)
NAMESPACE = re.compile(r"^(?:(?:functions?|tools?|default_api|api)(?:[.:/=]|__)|mcp_+)+", re.IGNORECASE)
AFTER_A_NAME = re.compile(r"(?::\d+|\(\)|<.*)$", re.DOTALL)
NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


def tool_name(given: str, offered: Sequence[str]) -> str:
    """The offered tool that is meant, or else the name in a form that providers take back."""
    if given in offered:
        return given
    trimmed = AFTER_A_NAME.sub("", given.strip(" \n\"'`"))
    for spelling in (trimmed, NAMESPACE.sub("", trimmed)):
        alike = [name for name in offered if name == spelling] or [
            name for name in offered if _letters(name) == _letters(spelling)
        ]
        if len(alike) == 1:
            return alike[0]
    return NOT_IN_A_NAME.sub("_", given[:64]) or "unnamed"


def read_arguments(text: str, *, cut_short: bool) -> tuple[str, str | None]:
    """A JSON object, and why the call cannot run if the model's own was not usable."""
    try:
        if cut_short and not text.strip():
            raise ValueError
        given = lenient_json(text) if text.strip() else {}
        if isinstance(given, list) and len(given) == 1:
            given = given[0]
        for _ in range(2):
            if isinstance(given, str) and given.lstrip().startswith(("{", '"', "`")):
                given = lenient_json(given)
        return _as_object(text, {} if given in (None, "", []) else given), None
    except (ValueError, RecursionError) as error:
        if cut_short:
            return (
                "{}",
                "The arguments were cut off at the output limit, so nothing ran. Send less at a time.",
            )
        problem = "they are nested too deeply" if isinstance(error, RecursionError) else error
        return "{}", (
            f"The arguments were not a JSON object: {well_formed(str(problem))}. "
            "Nothing ran. Call again with valid JSON."
        )


def lenient_json(text: str) -> Any:
    """Also reads JSON5, Python's literals, a fenced block and a value that is repeated. Raises `ValueError`."""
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


def well_formed(value: Any) -> Any:
    """Half an emoji cannot be stored or sent. Two halves that came in separate chunks are joined."""
    match value:
        case str():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case list():
            return [well_formed(item) for item in value]
        case dict():
            return {well_formed(key): well_formed(item) for key, item in value.items()}
    return value


def _as_object(text: str, given: Any) -> str:
    if not isinstance(given, dict):
        raise ValueError(
            f"they were {'a list' if isinstance(given, list) else 'a bare value'}, with no names"
        )
    if _depth(given) > DEEPEST:
        raise RecursionError
    mended = well_formed(given)
    # Python reads NaN and 1e999, which no provider would take back.
    strict = json.dumps(mended, ensure_ascii=False, allow_nan=False)
    with suppress(ValueError):
        if json.loads(text) == mended:
            return text
    return strict


def _repeated(text: str) -> Any:
    """Some servers send an empty object first, or the whole once more, and some models close one brace too many."""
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
    r"""A backslash that escapes nothing was meant, as in `\d+`. In `C:\docs\new` nobody can tell."""
    escapes = {found[1] for found in ESCAPE.finditer(inner) if found[1]}
    stray = {each for each in escapes if len(each) == 1 and each not in "\"'\\/bfnrt"}
    if stray and escapes - stray - set("\"'"):
        raise ValueError

    def as_json(found: re.Match[str]) -> str:
        return "'" if found[1] == "'" else f"\\{found[0]}" if found[1] in (None, *stray) else found[0]

    return str(json.loads(f'"{ESCAPE.sub(as_json, inner)}"', strict=False))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
