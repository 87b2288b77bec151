"""Makes a server's tools fit for every provider, since one bad schema fails a whole request."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import mcp.types
from jsonschema import Draft202012Validator

from clawbus_common.config.sections.mcp import ToolFilter
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr

LONGEST_DESCRIPTION = 4000
METASCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)


@dataclass(frozen=True)
class ListedTool:
    """A server's tool, with a schema that every provider accepts."""

    name: str
    description: str
    parameters: Json
    read_only: bool


def usable(tools: list[mcp.types.Tool], wanted: ToolFilter) -> tuple[list[ListedTool], list[str]]:
    """Returns the wanted tools in order of name, and what is wrong with those that are left out."""
    listed, faults = [], []
    for name, tool in sorted({tool.name: tool for tool in tools}.items()):
        if not _matches(name, wanted.include or ("*",)) or _matches(name, wanted.exclude):
            continue
        schema = _repaired(tool.input_schema)
        if error := next(METASCHEMA.iter_errors(schema), None):
            faults.append(
                tr(
                    "The tool {name} is left out, as its schema is not valid: {error}.",
                    name=repr(name),
                    error=error.message[:200],
                )
            )
            continue
        description = (tool.description or tool.title or name)[:LONGEST_DESCRIPTION]
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        listed.append(ListedTool(name, description, _plain_object(schema), read_only))
    return listed, faults


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _repaired(schema: Any) -> Any:
    """Rewrites a schema as providers want it: `items` on each array, and no tuples or bounds of older drafts."""
    if isinstance(schema, list):
        return [_repaired(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _repaired(value) for key, value in schema.items()}
    kinds = schema.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        items = schema.get("items", {})
        schema["items"] = {"anyOf": items or [{}]} if isinstance(items, list) else items
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema


def _plain_object(schema: Json) -> Json:
    """Merges alternatives at a schema's top, which OpenAI and Anthropic refuse.

    The server still checks the arguments.
    """
    top = {key: value for key, value in schema.items() if key not in ("$schema", "enum", "not")}
    versions: dict[str, list[Any]] = {}
    for keyword in ("anyOf", "oneOf", "allOf"):
        for branch in top.pop(keyword, ()):
            for name, member in branch.get("properties", {}).items() if isinstance(branch, dict) else ():
                if member not in versions.setdefault(name, []):
                    versions[name].append(member)
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in versions.items()}
    return top | {"type": "object", "properties": properties | top.get("properties", {})}
