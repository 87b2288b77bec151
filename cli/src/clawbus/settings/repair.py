"""Turns the shapes that guides often get wrong into the one that the services read.

Nothing is overwritten: where the right key already holds something else, both stay, and the loader names the wrong one.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from clawbus_common.config.ignored import IGNORED, sections_at
from clawbus_common.config.schema import Config
from clawbus_common.config.source import Key, dotted
from clawbus_common.text.i18n import tr

Tree = dict[str, Any]

AGENT_KEYS = ("id", "name", "default", "workspace", "model", "subagents", "identity", "agentDir")
PROVIDER_SPELLINGS = {"api_key": "apiKey", "base_url": "baseUrl", "baseURL": "baseUrl", "apiBase": "baseUrl"}
PLACEHOLDER = re.compile(r"<?[A-Z][A-Z_]*_ID>?")


def repair_shapes(tree: Tree) -> list[str]:
    """Changes `tree` in place, and says what it did. A second call finds nothing to do."""
    steps = (_lone_agent, _agents_by_id, _agents_bindings, _tokens, _placeholders, _providers, _provider_keys)
    return [done for step in steps for done in step(tree)]


def _lone_agent(tree: Tree) -> Iterator[str]:
    """Moves an entry of `agents.list` that was pasted at the top."""
    entry = {name: tree[name] for name in AGENT_KEYS if name in tree}
    if isinstance(entry.get("id"), str) and _add_agent(tree, entry):
        for name in entry:
            del tree[name]
        yield tr("Moved the agent {id} into agents.list.", id=entry["id"])


def _agents_by_id(tree: Tree) -> Iterator[str]:
    for _, agents in _at(tree, "agents"):
        for name, entry in list(agents.items()):
            misspelt = get_close_matches(name, ("defaults", "entries", "list"), cutoff=0.8)
            if isinstance(entry, dict) and not misspelt and _add_agent(tree, {"id": name, **entry}):
                del agents[name]
                yield tr("Moved agents.{name} into agents.list.", name=name)


def _add_agent(tree: Tree, entry: Tree) -> bool:
    agents = tree.setdefault("agents", {})
    if not isinstance(agents, dict) or not isinstance(listed := agents.setdefault("list", []), list):
        return False
    has_model = tree.keys() & {"models", "providers"} or any("model" in d for _, d in _at(agents, "defaults"))
    if not listed and has_model:
        # It was implied, and would otherwise lose its workspace and its chats to the newcomer.
        listed.append({"id": "main"})
    for _, other in _at(listed, "*"):
        if str(other.get("id")).lower() == str(entry["id"]).lower():
            return _absorb(other, {name: value for name, value in entry.items() if name != "id"})
    listed.append(entry)
    return True


def _agents_bindings(tree: Tree) -> Iterator[str]:
    for _, agent in _at(tree, "agents.list.*"):
        matches = _matches(agent.get("bindings"))
        if matches is None or "id" not in agent or not isinstance(tree.setdefault("bindings", []), list):
            continue
        del agent["bindings"]
        for match in matches:
            if (binding := {"agentId": agent["id"], "match": match}) not in tree["bindings"]:
                tree["bindings"].append(binding)
        yield tr("Moved the bindings of {id} into the top-level bindings.", id=agent["id"])


def _matches(written: Any) -> list[Tree] | None:
    """Makes bindings' matches from `{channel: account}`, `{channel: [accounts]}` or a list of matches."""
    if isinstance(written, list) and all(isinstance(item, dict) for item in written):
        return [item.get("match", item) for item in written]
    if not isinstance(written, dict):
        return None
    pairs = [
        (channel, account)
        for channel, accounts in written.items()
        for account in (accounts if isinstance(accounts, list) else [accounts])
    ]
    if not all(isinstance(account, str) for _, account in pairs):
        return None
    return [{"channel": channel, "accountId": account} for channel, account in pairs]


def _tokens(tree: Tree) -> Iterator[str]:
    for key, account in _accounts(tree):
        yield from _rename(key, account, "token", "botToken")


def _placeholders(tree: Tree) -> Iterator[str]:
    lists = [
        ((*key, name), account[name])
        for key, account in _accounts(tree)
        for name in ("allowFrom", "groupAllowFrom")
        if isinstance(account.get(name), list) and account[name]
    ]
    # Beside a real id, taking one out could make somebody else the owner.
    if all(PLACEHOLDER.fullmatch(str(person)) for _, people in lists for person in people):
        for key, people in lists:
            yield (
                tr(
                    "Took the placeholder {placeholder} out of {key}. Put your numeric id there, "
                    "or write to the bot and pair.",
                    placeholder=people[0],
                    key=dotted(key),
                )
            )
            people.clear()


def _providers(tree: Tree) -> Iterator[str]:
    known = {field.alias for field in Config.model_fields.values()} | set(IGNORED[""].split())
    for name, section in list(tree.items()):
        if name in known or not isinstance(section, dict):
            continue
        if name == "providers":
            providers, place = section, "models.providers"
        elif section.keys() & {"apiKey", "baseUrl", *PROVIDER_SPELLINGS}:
            providers, place = {name: section}, f"models.providers.{name}"
        else:
            continue
        if _absorb(tree, {"models": {"providers": providers}}):
            del tree[name]
            yield tr("Moved {name} to {place}.", name=name, place=place)


def _provider_keys(tree: Tree) -> Iterator[str]:
    for key, provider in _at(tree, "models.providers.*"):
        for wrong, right in PROVIDER_SPELLINGS.items():
            yield from _rename(key, provider, wrong, right)
        models = provider.get("models", [])
        if not isinstance(models, list):
            continue
        if any(isinstance(model, str) for model in models):
            models[:] = [{"id": model} if isinstance(model, str) else model for model in models]
            yield tr("Wrote each of {key}.models as {{ id }}.", key=dotted(key))
        if isinstance(provider.get("model"), str):
            model_id = provider.pop("model")
            if all(model.get("id") != model_id for _, model in _at(models, "*")):
                provider["models"] = [*models, {"id": model_id}]
            yield tr("Moved {key}.model into its models.", key=dotted(key))


def _rename(key: Key, section: Tree, wrong: str, right: str) -> Iterator[str]:
    if wrong in section and section.get(right, section[wrong]) == section[wrong]:
        members = [(right if name == wrong else name, value) for name, value in section.items()]
        section.clear()
        section.update(members)
        yield tr("Renamed {key} to {name}.", key=dotted((*key, wrong)), name=right)


def _absorb(section: Tree, more: Tree) -> bool:
    """Merges deeply, unless the two disagree."""
    if _disagree(section, more):
        return False
    for name, value in more.items():
        if isinstance(section.get(name), dict):
            _absorb(section[name], value)
        else:
            section[name] = value
    return True


def _disagree(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return any(_disagree(one[name], other[name]) for name in one.keys() & other.keys())
    return bool(one != other)


def _accounts(tree: Tree) -> list[tuple[Key, Tree]]:
    return _at(tree, "channels.telegram") + _at(tree, "channels.telegram.accounts.*")


def _at(tree: Any, pattern: str) -> list[tuple[Key, Tree]]:
    return sections_at(tree, pattern.split("."), ())
