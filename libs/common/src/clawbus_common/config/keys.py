"""The keys and their defaults, from the published JSON Schema, which loads far quicker than the models."""

import json
import re
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from clawbus_common.config.source import ConfigError, Key, dotted
from clawbus_common.text.i18n import tr

SCHEMA_FILE = Path(__file__).with_name("clawbus.schema.json")
PART = re.compile(r"""\.?(?:\["([^"]+)"\]|\['([^']+)'\]|\[([^][]+)\]|([^][.]+))""")

Schema = dict[str, Any]


class SchemaNode:
    """What may stand at a key."""

    def __init__(self, root: Schema, schema: Schema) -> None:
        self._root = root
        self.schema = schema
        self.forms = self._forms(schema)

    @property
    def types(self) -> list[str]:
        """The usual type of each form. A form's further types are other spellings of it."""
        named = (form["type"] for form in self.forms if "type" in form)
        return list(dict.fromkeys(name if isinstance(name, str) else name[0] for name in named))

    @property
    def members(self) -> dict[str, "SchemaNode"]:
        """The keys under this one, without the ignored ones."""
        return {
            name: SchemaNode(self._root, schema)
            for form in self.forms
            for name, schema in form.get("properties", {}).items()
            if not name.startswith("$") and not schema.get("deprecated")
        }

    @property
    def default(self) -> Any:
        members = {name: member.default for name, member in self.members.items()}
        known = {name: value for name, value in members.items() if value is not None}
        return self.schema.get("default", known or None)

    def child(self, part: str | int) -> "SchemaNode | None":
        """Returns what may stand under a name or an index, or None if nothing may."""
        for form in self.forms:
            if isinstance(part, int):
                found = form.get("items")
            else:
                found = form.get("properties", {}).get(part) or form.get("additionalProperties")
            if found:
                return SchemaNode(self._root, found if isinstance(found, dict) else {})
        return None if self.types else SchemaNode(self._root, {})

    def _forms(self, schema: Schema) -> list[Schema]:
        if "$ref" in schema:
            return self._forms(self._root["$defs"][schema["$ref"].rpartition("/")[2]])
        return [form for each in schema.get("anyOf", ()) for form in self._forms(each)] or [schema]


@cache
def published() -> SchemaNode:
    """Returns the root of the JSON Schema that ships with Clawbus."""
    schema = json.loads(SCHEMA_FILE.read_bytes())
    return SchemaNode(schema, schema)


def find_key(text: str, tree: Any) -> tuple[Key, SchemaNode | None]:
    """Reads `agents.list[0].model`. In a list, an entry's id serves as its index. A misspelt key has no node."""
    if not text or PART.sub("", text):
        raise ConfigError(
            tr('{text!r} is not a key. Write one such as agents.list[0].model or a["b.c"].', text=text)
        )
    key: Key = ()
    node: SchemaNode | None = published()
    for found in PART.finditer(text):
        part: str | int = found[found.lastindex or 0]
        items = value_at(tree, key)
        if isinstance(items, list) or (items is None and node and "array" in node.types):
            part = _index(key, items or [], str(part))
        key, node = (*key, part), node and node.child(part)
    return key, node


def value_at(tree: Any, key: Key) -> Any:
    """Returns the value at a key, or None."""
    for part in key:
        if isinstance(part, int):
            tree = tree[part] if isinstance(tree, list) and part < len(tree) else None
        elif not (part == "primary" and isinstance(tree, str)):  # A model's name is short for { primary }.
            tree = tree.get(part) if isinstance(tree, dict) else None
    return tree


def unknown_key(key: Key) -> ConfigError:
    """Returns the error for a key that does not exist, with the likely spelling."""
    node, depth = published(), 0
    while depth < len(key) - 1 and (child := node.child(key[depth])):
        node, depth = child, depth + 1
    known = list(node.members)
    if close := get_close_matches(str(key[depth]), known, n=1):
        fix = tr("Did you mean {key}?", key=dotted((*key[:depth], close[0], *key[depth + 1 :])))
    else:
        holder = dotted(key[:depth]) or tr("The config")
        fix = (
            tr("{holder} has {known}.", holder=holder, known=", ".join(known))
            if known
            else tr("{holder} has no keys under it.", holder=holder)
        )
    return ConfigError(tr("There is no key {key}. {fix}", key=dotted(key), fix=fix))


def _index(key: Key, items: list[Any], part: str) -> int:
    if re.fullmatch(r"[0-9]{1,9}", part):
        return int(part)
    ids = [str(item.get("id", "")).lower() if isinstance(item, dict) else "" for item in items]
    if part.lower() not in ids:
        raise ConfigError(
            tr(
                "{key} is a list with no entry {part!r}. Give an index, such as [0].",
                key=dotted(key),
                part=part,
            )
        )
    return ids.index(part.lower())
