"""Adds a converted config to the one that a home has, and overwrites nothing that its user wrote."""

from collections.abc import Iterator
from typing import Any

from clawbus.openclaw_import.shapes import Tree, at, listed
from clawbus_common.config.source import Key, dotted

GROWING = ("list", "models", "bindings", "allowFrom", "dmAllowFrom", "agents")
"""Lists whose items stand each for itself. Any other list is one value."""


class Merge:
    """A three-way merge of configs. `before` is what the last import brought, so what differs from it is the user's
    edit.
    """

    def __init__(self) -> None:
        self.kept: list[str] = []

    def changes(self, before: Any, ours: Any, theirs: Any, key: Key = ()) -> Iterator[tuple[str, Key, Any]]:
        """Yields the changes to the home's config, each a `set`, `append` or `remove` with its key and value."""
        if theirs in (before, ours):
            return
        if isinstance(ours, dict) and isinstance(theirs, dict) and key[-1:] != ("model",):
            for name in theirs | at(before):
                yield from self.changes(at(before).get(name), ours.get(name), theirs.get(name), (*key, name))
        elif isinstance(ours, list) and isinstance(theirs, list) and key[-1] in GROWING:
            earlier = {_identity(item): item for item in listed(before)}
            places = {_identity(item): index for index, item in enumerate(ours)}
            for item in theirs:
                if (index := places.get(_identity(item))) is not None:
                    if isinstance(item, dict):
                        yield from self.changes(
                            earlier.get(_identity(item)), ours[index], item, (*key, index)
                        )
                elif _identity(item) not in earlier:
                    yield "append", key, item
        elif ours == before:
            yield "remove" if theirs is None else "set", key, theirs
        elif theirs is not None:
            self.kept.append(dotted(key))


def apply(tree: Tree, action: str, key: Key, value: Any) -> None:
    """Makes one of `Merge`'s changes in a tree."""
    holder: Any = tree
    for part in key[:-1]:
        holder = holder[part]
    if action == "remove":
        del holder[key[-1]]
    elif action == "append":
        holder[key[-1]].append(value)
    else:
        holder[key[-1]] = value


def _identity(item: Any) -> str:
    if isinstance(item, dict):
        return str(item["id"]).lower() if "id" in item else str(sorted(at(item, "match").items()))
    return str(item)
