"""Reads a tool call's name and arguments as a model wrote them, where their meaning is certain.

Nothing is ever completed: a file's text that was cut off would pass for the whole of it.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from clawbus_runner.lenient_json import lenient_json

DEEPEST = 64
NAMESPACE = re.compile(r"^(?:(?:functions?|tools?|default_api|api)(?:[.:/=]|__)|mcp_+)+", re.IGNORECASE)
AFTER_A_NAME = re.compile(r"(?::\d+|\(\)|<.*)$", re.DOTALL)
NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


def tool_name(given: str, offered: Sequence[str]) -> str:
    """Returns the offered tool that `given` means, or else `given` in a form that providers accept."""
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
    """Returns a call's arguments as a JSON object's text, and the reason why the call cannot run, if any."""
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


def well_formed(value: Any) -> Any:
    """Replaces lone surrogates in the strings of a value, since half an emoji cannot be stored or sent.

    Two halves that came in separate chunks are joined.
    """
    match value:
        case str():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case list():
            return [well_formed(item) for item in value]
        case dict():
            return {well_formed(key): well_formed(item) for key, item in value.items()}
    return value


def _as_object(text: str, given: Any) -> str:
    """Returns `text` if it is strict JSON for the object `given`, or else `given` written anew."""
    if not isinstance(given, dict):
        raise ValueError(
            f"they were {'a list' if isinstance(given, list) else 'a bare value'}, with no names"
        )
    if _depth(given) > DEEPEST:
        raise RecursionError
    repaired = well_formed(given)
    # Python reads NaN and 1e999, which no provider would take back.
    strict = json.dumps(repaired, ensure_ascii=False, allow_nan=False)
    with suppress(ValueError):
        if json.loads(text) == repaired:
            return text
    return strict


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
