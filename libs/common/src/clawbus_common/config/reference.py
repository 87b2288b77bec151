"""Writes the JSON Schema and the config reference. Run it from the top of a checkout."""

import json
from collections.abc import Iterator
from pathlib import Path

from clawbus_common.config.json_schema import json_schema
from clawbus_common.config.keys import SCHEMA_FILE, Schema, SchemaNode

REFERENCE_FILE = Path("docs/reference/config-reference.md")
INTRODUCTION = """\
# Config reference

This page lists every key of `clawbus.json`, with its type and default. [Configuration](configuration.md) explains the
file and how to change it. A dot in a key means nesting, so you set `gateway.port` and `budget.dailyUsd` like this:

```json5
{ gateway: { port: 18790 }, budget: { dailyUsd: 5 } }
```

In a key, `[]` stands for an entry of a list, and `<name>` for a name that you choose.

This page and the JSON Schema are generated from the config's models by `python -m clawbus_common.config.reference`.
"""
TYPE_NAMES = {"string": "text", "array": "list", "boolean": "true or false"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}


def schema_text(schema: Schema) -> str:
    return json.dumps(schema, ensure_ascii=False, indent=1) + "\n"


def reference_text(schema: Schema) -> str:
    """Returns the Markdown of the config reference."""
    lines, listed = [INTRODUCTION], dict[int, str]()
    for name, section in SchemaNode(schema, schema).members.items():
        lines += [f"## {name}", "", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += [*_rows(name, section, listed, required=False), ""]
    return "\n".join(lines)


def _rows(key: str, node: SchemaNode, listed: dict[int, str], *, required: bool) -> Iterator[str]:
    """Yields the table's rows for a key and those under it.

    A section that stands in several places has its keys listed at the first.
    """
    inner_key, inner = _section_in(key, node)
    form = inner.forms[0]
    first = listed.setdefault(id(form["properties"]), inner_key) if inner.members else inner_key
    meaning = node.schema["description"] + (f" It has the keys of `{first}`." if first != inner_key else "")
    default = node.schema.get("default")
    shown = "" if default in (None, [], {}) else f"`{json.dumps(default, ensure_ascii=False)}`"
    cells = (f"`{key}`", _type_of(node), "Required" if required else shown, meaning)
    yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    for name, member in inner.members.items() if first == inner_key else ():
        is_required = name in form.get("else", {}).get("required", ())
        yield from _rows(f"{inner_key}.{name}", member, listed, required=is_required)


def _section_in(key: str, node: SchemaNode) -> tuple[str, SchemaNode]:
    if not node.members and node.types:
        if entry := node.child(0):
            return _section_in(f"{key}[]", entry)
        if entry := node.child("*"):
            return _section_in(f"{key}.<name>", entry)
    return key, node


def _type_of(node: SchemaNode) -> str:
    choices = [f"`{choice}`" for form in node.forms for choice in form.get("enum", ())]
    unlisted = ("null", "string") if choices else ("null",)
    names = [TYPE_NAMES.get(name, name) for name in node.types if name not in unlisted]
    bounds = [f"{sign} {form[name]}" for form in node.forms for name, sign in BOUNDS.items() if name in form]
    return ", ".join([*names, *choices, *bounds])


if __name__ == "__main__":
    made = json_schema()
    REFERENCE_FILE.write_text(reference_text(made), encoding="utf-8")
    SCHEMA_FILE.write_text(schema_text(made), encoding="utf-8")
