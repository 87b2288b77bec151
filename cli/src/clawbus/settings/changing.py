"""Sets and removes one setting. Each gives back the key's full name, and notes for the user."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from clawbus.settings.validation import refuse_new_mistakes
from clawbus_common.config.editing import ConfigEdit, editing
from clawbus_common.config.keys import SchemaNode, find_key, unknown_key, value_at
from clawbus_common.config.loading import (
    STARTING_ENVIRONMENT,
    InvalidConfig,
    Loaded,
    environment_with,
    no_effect_warning,
)
from clawbus_common.config.ownership import HOW_TO_CHANGE, lapse_warnings
from clawbus_common.config.source import VARIABLE, ConfigError, Key, dotted, parse
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

SECRET_KEYS = ("apiKey", "botToken", "token")
NEED_RESTART: tuple[Key, ...] = (
    ("gateway", "port"),
    ("gateway", "bind"),
    ("bus",),
    ("agents", "defaults", "maxConcurrent"),
)


def set_setting(home: Home, name: str, text: str) -> tuple[str, list[str]]:
    """Sets a key to the value in `text`. Keys and tokens in it go to `.env`."""
    with _changing(home, name) as (edit, key, node, notes):
        value = _value(text, node)
        if node and "fallbacks" in node.members and value_at(edit.get(key), ("fallbacks",)) is not None:
            # A model is set, and its fallbacks stay unless the value has its own.
            parts = {"primary": value} if isinstance(value, str) else value
            if isinstance(parts, dict) and parts.keys() == {"primary"}:
                edit.set((*key, "primary"), parts["primary"])
                return dotted(key), notes
        if isinstance(value, dict | list):
            # So that no secret in it replaces a variable which another part of it still names.
            _put(edit, key, value)
        _put(edit, key, _without_secrets(home, edit, key, node, value, notes))
    return dotted(key), notes


def unset_setting(home: Home, name: str) -> tuple[str, list[str]]:
    """Removes a key, so that its default holds."""
    with _changing(home, name, is_unset=True) as (edit, key, node, notes):
        is_short = key[-1] == "primary" and isinstance(edit.get(key[:-1]), str)
        if not edit.remove(key[:-1] if is_short else key):
            raise (
                ConfigError(tr("{key} is not set in the config.", key=dotted(key)))
                if node
                else unknown_key(key)
            )
    return dotted(key), notes


@contextmanager
def _changing(
    home: Home, name: str, *, is_unset: bool = False
) -> Iterator[tuple[ConfigEdit, Key, SchemaNode | None, list[str]]]:
    """Edits one key, and saves the change if it is allowed.

    A valid config must stay valid. A broken one takes any change that is not wrong itself.
    """
    with editing(home, checked=False) as edit:
        key, node = find_key(name, edit.get(()))
        before, notes = {(problem.key, problem.message) for problem in edit.problems()}, list[str]()
        earlier, fallbacks = None if before else edit.loaded(), edit.get((*key, "fallbacks"))
        yield edit, key, node, notes
        after = edit.problems()
        is_removal = is_unset or value_at(edit.get(()), key) is None
        caused = [
            problem
            for problem in after
            if not before
            or (problem.key[: len(key)] == key and not is_removal)
            or (_overlap(problem.key, key) and (problem.key, problem.message) not in before)
        ]
        if caused:
            raise InvalidConfig(home, caused, after_change=True)
        notes += [tr("Still wrong: {problem}", problem=problem.shown_in(home)) for problem in after]
        if not after:
            kept_fallbacks = fallbacks is not None and fallbacks == edit.get((*key, "fallbacks"))
            refuse_new_mistakes(
                edit, home, earlier, () if is_removal else (*key, "primary") if kept_fallbacks else key
            )
            notes += _about_the_owner(key, earlier, edit.loaded())
            notes += [no_effect_warning(each) for each in edit.loaded().ignored if key[: len(each)] == each]
        if any(_overlap(key, other) for other in NEED_RESTART):
            notes.append(tr("A running gateway needs `clawbus gateway restart` for this."))


def _about_the_owner(key: Key, before: Loaded | None, after: Loaded) -> Iterator[str]:
    config = after.config
    owners = ", ".join(sorted(config.owners))
    if before and before.config.owners != config.owners:
        yield from [tr("The owner is now {owners}.", owners=owners)] if owners else lapse_warnings(config)
    elif owners and not config.commands.owner_allow_from and {"allowFrom", "ownerAllowFrom"} & set(key):
        yield tr(
            "The owner is still {owners}. To name another: {how_to_change}",
            owners=owners,
            how_to_change=HOW_TO_CHANGE,
        )


def _overlap(one: Key, other: Key) -> bool:
    return one[: len(other)] == other[: len(one)]


def _value(text: str, node: SchemaNode | None) -> Any:
    """Reads a value from the command line. Where only text can stand, 1e5 and true are text."""
    if node and set(node.types) - {"null"} == {"string"} and not re.fullmatch(r'null|".*"', text):
        return text
    try:
        value = parse(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        if text.lstrip().startswith(("{", "[")):
            raise ConfigError(
                tr(
                    "The value is not valid JSON5. Put all of it in single quotes, and each text "
                    "in it in double ones."
                )
            ) from None
        return text
    return value


def _without_secrets(
    home: Home, edit: ConfigEdit, key: Key, node: SchemaNode | None, value: Any, notes: list[str]
) -> Any:
    """Moves each key and token in a value to `.env`."""
    if node and isinstance(value, dict | list):
        for part in list(value) if isinstance(value, dict) else range(len(value)):
            value[part] = _without_secrets(home, edit, (*key, part), node.child(part), value[part], notes)
    elif node and key[-1] in SECRET_KEYS and value and isinstance(value, str) and not VARIABLE.search(value):
        variable = _variable_for(home, edit, key)
        edit.set_variable(variable, value)
        notes.append(
            tr(
                "{key} is saved as {variable} in {env_file}.",
                key=dotted(key),
                variable=variable,
                env_file=home.env_file,
            )
        )
        return f"${{{variable}}}"
    return value


def _put(edit: ConfigEdit, key: Key, value: Any) -> None:
    parent = edit.get(key[:-1])
    if key[-1] in ("primary", "fallbacks") and isinstance(parent, str):
        edit.set(key[:-1], {"primary": parent, key[-1]: value})
    elif isinstance(key[-1], int) and isinstance(parent, list | None) and key[-1] == len(parent or ()):
        edit.append(key[:-1], value)
    elif parent is None and any(isinstance(part, int) for part in key[:-1]) and isinstance(key[-1], str):
        _put(edit, key[:-1], {key[-1]: value})
    else:
        edit.set(key, value)


def _variable_for(home: Home, edit: ConfigEdit, key: Key) -> str:
    """Chooses the variable for a secret: the one that only this key names, unless the shell's value would win, or a
    new one.
    """
    named = VARIABLE.fullmatch(str(edit.get(key)))
    if named and named[2] not in STARTING_ENVIRONMENT and json.dumps(edit.get(())).count(named[0]) == 1:
        return named[2]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", dotted(key), flags=re.ASCII).upper()
    taken = environment_with(edit.texts[home.env_file].removeprefix("\ufeff"))
    # The number goes first, since a secret is known by the end of its name.
    names = (words if number == 1 else f"_{number}_{words}" for number in count(1))
    return next(name for name in names if name not in taken)
