"""The part of a JSON Schema that says what shape a value has: types, choices, members and items.

Patterns, bounds and outside references are left to the tool, so a server's schema can make us neither hang nor
fetch anything.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from clawbus_common.config.source import Key, dotted
from clawbus_common.events.session import Json

TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
MOST_ALTERNATIVES = 64
LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Shape:
    """A schema, or a part of one, that a value can be checked against."""

    schema: Json
    root: Json
    """Where references lead."""

    @cached_property
    def alternatives(self) -> list["Shape"]:
        """The plain shapes of which a value must have one. One that is too tangled takes any value."""
        plain: list[Shape] = []
        waiting = [self.schema]
        for _ in range(MOST_ALTERNATIVES * 4):
            if not waiting:
                return plain
            schema = dict(waiting.pop(0))
            if isinstance(reference := schema.pop("$ref", None), str):
                waiting.append(_joined(self._target(reference), schema))
            elif parts := schema.pop("allOf", None):
                waiting.append(_joined(parts[0], schema | {"allOf": parts[1:]}))
            elif branches := schema.pop("anyOf", None) or schema.pop("oneOf", None):
                waiting += [_joined(schema, branch) for branch in branches]
            else:
                plain.append(Shape(schema, self.root))
        return [Shape({}, self.root)]

    @property
    def types(self) -> list[str]:
        """The JSON types that are allowed. Empty where any will do."""
        named = self.schema.get("type", [])
        types = [named] if isinstance(named, str) else list(named)
        if types and self.schema.get("nullable"):
            types.append("null")
        return types or list(dict.fromkeys(TYPES[type(choice)] for choice in self.choices))

    @property
    def choices(self) -> list[Any]:
        return [self.schema["const"]] if "const" in self.schema else list(self.schema.get("enum", ()))

    @cached_property
    def members(self) -> dict[str, "Shape"]:
        return {name: self._inner(each) for name, each in self.schema.get("properties", {}).items()}

    @cached_property
    def other_members(self) -> "Shape":
        is_plain = "patternProperties" not in self.schema
        return self._inner(self.schema.get("additionalProperties") if is_plain else None)

    @cached_property
    def items(self) -> "Shape":
        return self._inner(None if "prefixItems" in self.schema else self.schema.get("items"))

    @property
    def required(self) -> list[str]:
        """The members that must be given. Some servers list one that has a default, which is left out here."""
        defaulted = {name for name, member in self.members.items() if "default" in member.schema}
        return [name for name in self.schema.get("required", ()) if name not in defaulted]

    def has_type_of(self, value: Any) -> bool:
        kind = TYPES[type(value)]
        return not self.types or kind in self.types or (kind == "integer" and "number" in self.types)

    def fits(self, value: Any) -> bool:
        return next(self.faults(value), None) is None

    def faults(self, value: Any, key: Key = ()) -> Iterator[str]:
        """Yields what is wrong with a value, in words for the model."""
        near = [shape for shape in self.alternatives if shape.has_type_of(value) and shape._allows(value)]
        if not near:
            yield f"{dotted(key)}: must be {self}, not {quoted(value)}"
        else:
            yield from min((list(shape._inner_faults(value, key)) for shape in near), key=len)

    def __str__(self) -> str:
        words = (word for shape in self.alternatives for word in map(quoted, shape.choices))
        types = (kind for shape in self.alternatives if not shape.choices for kind in shape.types)
        return " or ".join(dict.fromkeys((*words, *types))) or "any value"

    def _allows(self, value: Any) -> bool:
        return not self.choices or value in self.choices or (value is None and "nullable" in self.schema)

    def _inner_faults(self, value: Any, key: Key) -> Iterator[str]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self.items.faults(item, (*key, index))
        elif isinstance(value, dict):
            yield from (f"{dotted((*key, name))}: is missing" for name in self.required if name not in value)
            is_closed = self.schema.get("additionalProperties") is False
            for name, member in value.items():
                if name not in self.members and is_closed and "patternProperties" not in self.schema:
                    yield f"{dotted((*key, name))}: there is no such argument"
                else:
                    yield from self.members.get(name, self.other_members).faults(member, (*key, name))

    def _inner(self, schema: Any) -> "Shape":
        return Shape(schema if isinstance(schema, dict) else {}, self.root)

    def _target(self, reference: str) -> Any:
        start, *steps = reference.split("/")
        found: Any = self.root if start == "#" else {}
        for step in steps:
            found = found.get(step) if isinstance(found, dict) else None
        # Only these places were checked to hold schemas.
        return found if not steps or steps[0] in ("$defs", "definitions", "properties") else {}


def _joined(*schemas: Any) -> Json:
    joined: Json = {}
    for schema in schemas:
        if isinstance(schema, dict):
            members = joined.get("properties", {}) | schema.get("properties", {})
            required = [*joined.get("required", ()), *schema.get("required", ())]
            joined |= schema | {"properties": members, "required": required}
    return joined


def quoted(value: Any) -> str:
    """Returns a value as short JSON, for an error."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}…"
