"""Gives a call's arguments the shape that its tool wants, wherever they can have only one meaning.

A value that already fits is never changed, and one that cannot be repaired stays as it was sent.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from clawbus_common.events.session import Json
from clawbus_runner.lenient_json import lenient_json
from clawbus_runner.tools.validation.shapes import Shape

WRAPPERS = ("arguments", "args", "parameters", "params", "input", "toolinput", "properties", "kwargs")
SYNONYMS = {
    "path": "filepath file filename pathname targetfile",
    "content": "contents text filetext body data",
    "oldtext": "oldstring oldstr old search find",
    "newtext": "newstring newstr new replace replacement",
    "command": "cmd script shellcommand",
    "workdir": "cwd workingdirectory workingdir directory",
    "query": "q searchquery search keyword keywords",
    "url": "uri link href",
    "message": "text content msg",
    "text": "message content",
    "task": "prompt instruction instructions message",
    "agentid": "agent",
    "count": "maxresults numresults limit",
    "maxresults": "limit count topk",
}
"""What other agents' tools call the same thing, and so what models have learnt. All are `_plain`."""
NOTHING = ("", "null", "none", "undefined")
WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,30}")
DEEPEST = 32


def repaired(given: Json, shape: Shape) -> Json:
    """Returns the arguments with their names, types and nesting corrected where the meaning is plain."""
    return _object(given, shape, DEEPEST)


def _value(value: Any, shape: Shape, depth: int) -> Any:
    if depth <= 0 or (not isinstance(value, dict | list) and shape.fits(value)):
        return value
    if len(shape.alternatives) > 1 and shape.fits(value):
        return value
    readings = [
        reading
        for plain in shape.alternatives
        for reading in _readings(value, plain, depth - 1)
        if plain.fits(reading)
    ]
    # A list of one is the last resort.
    best = [each for each in readings if isinstance(each, list) == isinstance(value, list)] or readings
    if best and all(each == best[0] for each in best):
        return best[0]
    # What is left wrong inside is then all that the model is told.
    own = [plain for plain in shape.alternatives if plain.has_type_of(value)]
    return next(_readings(value, own[0], depth - 1)) if len(own) == 1 else value


def _readings(value: Any, shape: Shape, depth: int) -> Iterator[Any]:
    """Yields what a value may mean as a plain shape. They need not fit."""
    if shape.has_type_of(value):
        if isinstance(value, dict):
            yield _object(value, shape, depth)
        elif isinstance(value, list):
            yield [_value(item, shape.items, depth) for item in value]
        else:
            yield value
        if isinstance(value, str):
            alike = (c for c in shape.choices if isinstance(c, str) and _plain(c) == _plain(value))
            yield from (choice for choice in alike if choice.startswith("-") == value.startswith("-"))
        return
    if isinstance(value, str) and (parsed := _parsed(value)) != value:
        if shape.has_type_of(parsed) or not isinstance(parsed, str | dict | list):
            yield from _readings(parsed, shape, depth) if "array" not in shape.types else ()
        if isinstance(parsed, list) and "array" in shape.types:
            yield from _readings(parsed, shape, depth)
            return
    if "array" in shape.types and value is not None:
        yield from _as_list(value, shape.items, depth)
    elif isinstance(value, list) and len(value) == 1:
        yield _value(value[0], shape, depth)
    elif isinstance(value, bool | int | float):
        # A fraction may have lost digits, as the version 1.10 has.
        if "string" in shape.types and not isinstance(value, float):
            yield json.dumps(value)
        if "integer" in shape.types and isinstance(value, float) and value.is_integer():
            yield int(value)
        if "boolean" in shape.types and value in (0, 1):
            yield bool(value)


def _as_list(value: Any, items: Shape, depth: int) -> Iterator[list[Any]]:
    if not isinstance(value, str) or value.lstrip().startswith("{"):
        yield [_value(value, items, depth)]
    elif value.strip().lower() not in NOTHING and not value.lstrip().startswith("["):
        parts = [part.strip() for part in re.split(r"[,，\n]", value.strip())]
        # Free text with a comma may be one item or several.
        if len(parts) == 1:
            yield [_value(value, items, depth)]
        elif not items.fits(value) and not any(re.fullmatch("[0-9]{3}", part) for part in parts[1:]):
            yield [_value(part, items, depth) for part in parts]


def _parsed(text: str) -> Any:
    """Returns the value that a text spells, in JSON or as Python prints it, or else the text."""
    bare = text.strip()
    if WHOLE_NUMBER.fullmatch(bare):
        return int(bare)
    if (word := bare.lower()) in ("true", "false", "yes", "no", "null", "none"):
        return None if word in NOTHING else word in ("true", "yes")
    with suppress(ValueError):
        return from_json(json.dumps(from_json(bare), allow_nan=False))
    if bare.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return from_json(json.dumps(lenient_json(bare), allow_nan=False))
    return text


def _object(given: Json, shape: Shape, depth: int) -> Json:
    members, fixed = shape.members, {}
    for name, value in _wrapped(_renamed(_unwrapped(given, shape), shape), shape).items():
        member = members.get(name, shape.other_members)
        if name == "content" and isinstance(value, dict | list) and not member.fits(value):
            # An object can only be meant as JSON. A list could also be the lines.
            if isinstance(value, dict) and member.fits(""):
                value = json.dumps(value, ensure_ascii=False, indent=2)
            if isinstance(value, list) and member.fits(""):
                fixed[name] = value
                continue
        value = _value(value, member, depth)
        is_blank = value is None or (isinstance(value, str) and value.strip().lower() in NOTHING)
        if not is_blank or name in shape.required or member.fits(value):
            fixed[name] = value
    return fixed


def _unwrapped(given: Json, shape: Shape) -> Json:
    """Takes the arguments out of `{"arguments": {...}}`, beside which the tool's name may stand."""
    wrappers = [name for name in given if _plain(name) in WRAPPERS and name not in shape.members]
    if len(wrappers) != 1 or "properties" not in shape.schema:
        return given
    inner = _parsed(value) if isinstance(value := given[wrappers[0]], str) else value
    beside = {name: value for name, value in given.items() if name not in (*wrappers, "name", "tool", "type")}
    if (
        not isinstance(inner, dict)
        or beside.keys() & inner.keys()
        or not beside.keys() <= shape.members.keys()
    ):
        return given
    if inner and not _renamed(inner, shape).keys() & shape.members.keys():
        return _unwrapped(inner, shape) if any(_plain(name) in WRAPPERS for name in inner) else given
    # Beside other arguments, `name` is one of them.
    return {name: value for name, value in given.items() if beside and name in shape.members} | inner


def _wrapped(given: Json, shape: Shape) -> Json:
    """Puts flat arguments into a tool's only argument, as servers with one model for all of them want."""
    if len(shape.members) == 1 and given:
        ((name, member),) = shape.members.items()
        for plain in member.alternatives if name not in given else ():
            if _renamed(given, plain).keys() <= plain.members.keys():
                return {name: given}
    return given


def _renamed(given: Json, shape: Shape) -> Json:
    """Gives misspelt members their proper names.

    Where the schema welcomes other members, only a required one that is missing is looked for among them.
    """
    is_open = bool(shape.schema.get("additionalProperties") or shape.schema.get("patternProperties"))
    lacking = [name for name in (shape.required if is_open else shape.members) if given.get(name) is None]
    unknown_names = [name for name in given if name not in shape.members and given[name] is not None]
    pairs = [
        (unknown, name) for unknown in unknown_names for name in lacking if _plain(unknown) == _plain(name)
    ]
    spelt = {each for pair in pairs for each in pair}
    pairs += [
        (unknown, name)
        for unknown in unknown_names
        for name in lacking
        if spelt.isdisjoint((unknown, name)) and _plain(unknown) in SYNONYMS.get(_plain(name), "").split()
    ]
    mentions = [each for pair in pairs for each in pair]
    names = {unknown: name for unknown, name in pairs if mentions.count(unknown) == mentions.count(name) == 1}
    return {names.get(name, name): value for name, value in given.items() if name not in names.values()}


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()
