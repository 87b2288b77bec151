"""Takes out of a converted config whatever would keep it from loading, and names each thing."""

import copy
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from clawbus.openclaw_import.report import ImportReport
from clawbus.openclaw_import.shapes import Tree, listed
from clawbus_common.config.editing import literal
from clawbus_common.config.ignored import remove_ignored
from clawbus_common.config.problems import meaning_problems, shape_problems
from clawbus_common.config.schema import Config
from clawbus_common.config.source import ConfigFault, FaultKind, Key, dotted, expand
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

ACCOUNTS = ("channels", "telegram", "accounts")


def checked(tree: Tree, environment: Mapping[str, str], home: Home) -> Config | list[ConfigFault]:
    """Returns the config that a tree would load as, or else its faults."""
    tree = copy.deepcopy(tree)
    remove_ignored(tree)
    unset: dict[Key, str] = {}
    data = expand(tree, environment, unset)
    if unset:
        return [
            ConfigFault(
                key,
                tr(
                    "${{{name}}} is not set. Add {name}=... to {env_file}, and import again.",
                    name=name,
                    env_file=home.env_file,
                ),
                "unset_variable",
            )
            for key, name in unset.items()
        ]
    try:
        config = Config.model_validate(data)
    except ValidationError as error:
        return list(shape_problems(error))
    return list(meaning_problems(config, home)) or config


def prune(tree: Tree, environment: Mapping[str, str], home: Home, report: ImportReport) -> Config:
    """Repairs or removes what is invalid until the tree loads.

    One fault at a time, since taking out an item of a list moves the others.
    """
    idle = [dotted(key) for key in remove_ignored(tree) if key not in (("$schema",), ("meta",), ("wizard",))]
    while not isinstance(found := checked(tree, environment, home), Config):
        key, problem, kind = fault = found[0]
        if key[:3] == ACCOUNTS and key[4:5] == ("groups",) and len(_existing(tree, key)) < 5:
            # The account has its groups from the top level.
            key = (*key[:2], *key[4:])
        place = _existing(tree, key)
        if place and _repaired(tree, key, place, fault, report):
            continue
        if not place or (place != key and key[0] == "agents" and kind != "missing_key"):
            raise ClawbusError(
                tr(
                    "Nothing was imported. Mend {key} in OpenClaw's config: {problem}",
                    key=dotted(key),
                    problem=problem,
                )
            )
        whole = _with_dependents(place, kind)
        del _value(tree, whole[:-1])[whole[-1]]
        if kind == "unknown_key" and whole == key:
            idle.append(dotted(key))
        else:
            report.problems.append(
                tr(
                    "Left out {key}, because of {other_key}: {problem}",
                    key=dotted(whole),
                    other_key=dotted(key),
                    problem=problem,
                )
            )
    if idle:
        report.unsupported.append(tr("Settings that have no counterpart here: {idle}.", idle=", ".join(idle)))
    return found


def _repaired(tree: Tree, key: Key, place: Key, fault: ConfigFault, report: ImportReport) -> bool:
    """Repairs a fault where leaving the key out would be unsafe or would not help. Says whether it did."""
    value, problem = _value(tree, place), fault.message
    if (
        fault.kind == "unset_variable"
        and isinstance(value, str)
        and key[-1] in ("systemPrompt", "prompt", "description", "comment")
    ):
        # OpenClaw leaves an unset variable as it is written.
        _value(tree, place[:-1])[place[-1]] = literal(value.replace("$${", "${"))
        return True
    if fault.kind in ("unknown_key", "unset_variable"):
        return False
    account = _value(tree, _existing(tree, key[:-1]))
    if key[0] == "channels" and key[-1] == "botToken" and account.get("enabled") is not False:
        account["enabled"] = False
        report.problems.append(
            tr("The bot {key} is switched off: {problem}", key=dotted(key[:-1]), problem=problem)
        )
    elif key[0] == "channels" and key[-1] == "allowFrom" and fault.kind == "open_policy":
        account["dmPolicy"] = "pairing"
        report.problems.append(
            tr("{key} now pairs strangers: {problem}", key=dotted(key[:-1]), problem=problem)
        )
    elif key[-2:] == ("heartbeat", "target"):
        account["target"] = "none"
        report.unsupported.append(
            tr("{key} names another channel, so that heartbeat sends nothing.", key=dotted(key))
        )
    elif key[0] == "channels" and key[-1] in ("allowFrom", "groupAllowFrom") and not isinstance(value, list):
        account[key[-1]] = [value] if isinstance(value, str | int) else []
    else:
        return False
    return True


def _with_dependents(key: Key, kind: FaultKind) -> Key:
    """Returns what must be removed together with a key.

    A binding without one of its conditions would match more, and a command without an argument do else.
    """
    match key:
        case ("bindings", _, "match" | "agentId", *_):
            return key[:2]
        case ("mcp", "servers", _, _, *_) if kind != "unknown_key":
            return key[:3]
        case ("models", "providers", _, "baseUrl"):
            return key[:3]
    return key


def _existing(tree: Tree, key: Key) -> Key:
    """Returns as much of a key as is written. A missing key is the fault of the object that lacks it."""
    data: Any = tree
    for length, part in enumerate(key):
        if part not in (data if isinstance(data, dict) else range(len(listed(data)))):
            return key[:length]
        data = data[part]
    return key


def _value(data: Any, key: Key) -> Any:
    for part in key:
        data = data[part]
    return data
