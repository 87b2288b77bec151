"""Reads a call's arguments for its tool, or tells the model what is wrong with them."""

import json
from functools import cache
from itertools import islice
from typing import Any

from pydantic import AliasChoices, BaseModel, ValidationError, create_model

from clawbus_common.config.source import dotted
from clawbus_common.events.session import Json
from clawbus_runner.tools.tool import A, Arguments, Tool, ToolError
from clawbus_runner.tools.validation.repair import repaired
from clawbus_runner.tools.validation.shapes import Shape, quoted

MOST_FAULTS = 10


def arguments_for(tool: Tool[A], text: str) -> tuple[A, list[str]]:
    """Returns a call's checked arguments, and the names among them that the schema lacks. Raises `ToolError`."""
    given: Json = json.loads(text)
    if tool.parameters is None:
        shape, aliases = _accepted_by(tool.arguments)
        given = repaired({aliases.get(name, name): given[name] for name in _by_rank(given, aliases)}, shape)
    else:
        shape = Shape(tool.parameters, tool.parameters)
        given = repaired(given, shape)
    unknown = sorted(given.keys() - shape.members.keys())
    if tool.parameters is not None and (faults := list(islice(shape.faults(given), MOST_FAULTS))):
        raise _refusal(tool, faults, unknown)
    try:
        return tool.arguments.model_validate_json(json.dumps(given)), unknown
    except ValidationError as error:
        faults = [
            f"{dotted(each['loc'])}: {each['msg']}".removeprefix(": ")
            + ("" if isinstance(each["input"], dict) else f", not {quoted(each['input'])}")
            for each in error.errors()[:MOST_FAULTS]
        ]
        raise _refusal(tool, faults, unknown) from None


def _by_rank(given: Json, aliases: dict[str, str]) -> list[str]:
    """Orders the given names so that, of two spellings, the better is last: a value, then the usual name."""
    return sorted(given, key=lambda name: (given[name] not in (None, ""), name not in aliases))


@cache
def _accepted_by(model: type[Arguments]) -> tuple[Shape, dict[str, str]]:
    """Returns the shape of all fields, those that the model is not shown too, and their usual names by alias."""
    fields: dict[str, Any] = {}
    aliases: dict[str, str] = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        usual, *others = map(str, alias.choices) if isinstance(alias, AliasChoices) else [str(alias or name)]
        fields[usual] = (field.annotation, ... if field.is_required() else None)
        aliases |= dict.fromkeys(others, usual)
    bare: type[BaseModel] = create_model(model.__name__, **fields)
    root = bare.model_json_schema()
    return Shape(root, root), aliases


def _refusal(tool: Tool[Any], faults: list[str], unknown: list[str]) -> ToolError:
    schema = tool.schema["function"]["parameters"]
    shape = Shape(schema, schema)
    takes = ", ".join(
        f"{name} ({member}{', required' if name in shape.required else ''})"
        for name, member in shape.members.items()
    )
    unknown_names = f" It does not know: {', '.join(unknown)}." if unknown else ""
    return ToolError(
        f"Wrong arguments for {tool.name}, so nothing ran. {'; '.join(faults)}.{unknown_names} "
        f"It takes: {takes or 'no arguments'}."
    )
