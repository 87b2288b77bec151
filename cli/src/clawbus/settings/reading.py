"""Reads one setting. It builds no model, so it is quick, and works on a config that is not valid."""

from typing import Any

from clawbus.output import note
from clawbus_common.config.keys import find_key, published, unknown_key, value_at
from clawbus_common.config.loading import (
    SECRET_NAME,
    fill_from_environment,
    read_config,
    read_environment,
    secrets_in,
)
from clawbus_common.config.source import VARIABLE, ConfigError, Key, dotted, expand
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_common.text.redaction import MARK, Redactor

HOLDS_SECRETS = ("headers", "env")
INHERITS: dict[Key, str] = {
    ("agents", "list"): "agents.defaults",
    ("channels", "telegram", "accounts"): "channels.telegram",
}


def read_setting(home: Home, name: str, *, show_secrets: bool) -> Any:
    """Returns a key's value or default, or the whole config for an empty name."""
    environment = read_environment(home)
    tree = expand(read_config(home, []), environment, {})
    if isinstance(tree, dict):
        fill_from_environment(tree, environment)
    key = find_key(name, tree)[0] if name else ()
    if (value := value_at(tree, key)) is None:
        if key == ("commands", "ownerAllowFrom"):
            note(tr("While it is not set, `clawbus doctor` shows who the owner is."))
        parent = value_at(tree, key[:-1])
        # A written null, which lifts a limit, is not the default.
        return None if not key or (isinstance(parent, dict) and key[-1] in parent) else _default(name, tree)
    if show_secrets:
        return value
    shown = value_at(_hidden(tree, (), Redactor([*secrets_in(environment), *secrets_in(tree)])), key)
    if shown != value:
        note(tr("Add --show-secrets to see what is hidden."))
    return shown


def _default(name: str, tree: Any) -> Any:
    key, node = find_key(name, tree)
    if not node:
        raise unknown_key(key)
    for entries, source in INHERITS.items():
        if key[: len(entries)] == entries and len(key) > len(entries) + 1:
            raise ConfigError(
                tr("{key} is not set. For what it may inherit, see {source}.", key=dotted(key), source=source)
            )
    parent = next(
        (key[:depth] for depth in range(1, len(key) + 1) if _is_missing_entry(tree, key[:depth])), None
    )
    if parent or node.default is None:
        raise ConfigError(tr("{key} is not set.", key=dotted(parent or key)))
    note(tr("{key} is not set, so this is its default.", key=dotted(key)))
    return node.default


def _is_missing_entry(tree: Any, key: Key) -> bool:
    """Says whether a key names an entry, such as a provider or a hook, that does not exist and so has no defaults."""
    holder = published()
    for part in key[:-1]:
        holder = holder.child(part) or holder
    return key[-1] not in holder.members and value_at(tree, key) is None


def _hidden(value: Any, key: Key, redactor: Redactor) -> Any:
    """Goes by the key too, since the redactor passes over short secrets."""
    if isinstance(value, dict):
        return {name: _hidden(item, (*key, name), redactor) for name, item in value.items()}
    if isinstance(value, list):
        own = Redactor(secrets_in(value), shortest=1)
        return [_hidden(own.value(item) if isinstance(item, str) else item, key, redactor) for item in value]
    if value is None or isinstance(value, bool) or VARIABLE.fullmatch(str(value)):
        return value
    if key and (SECRET_NAME.search(str(key[-1])) or any(part in HOLDS_SECRETS for part in key[:-1])):
        return MARK
    return Redactor(secrets_in(value), shortest=1).value(redactor.value(value))
