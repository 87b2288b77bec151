"""Turns the shape of OpenClaw 2026.9's config into that of 2026.3, which is ours."""

from typing import Any

from clawbus_common.text.i18n import tr

Tree = dict[str, Any]


def at(tree: Any, *key: str) -> Tree:
    """Returns the object at a key, or else an empty one that is not part of the tree."""
    for part in key:
        tree = tree.get(part) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}


def made(tree: Tree, *key: str) -> Tree:
    """Returns the object at a key, which is added if need be."""
    for part in key:
        if not isinstance(tree.get(part), dict):
            tree[part] = {}
        tree = tree[part]
    return tree


def listed(value: Any) -> list[Any]:
    """Returns a list as it is, and an empty one for anything else."""
    return value if isinstance(value, list) else []


def agents_in(tree: Tree) -> list[Tree]:
    return [agent for agent in listed(at(tree, "agents").get("list")) if isinstance(agent, dict)]


def to_our_shape(tree: Tree) -> list[str]:
    """Changes `tree` in place, and says what it changed. A config in our shape stays as it is."""
    changes = _list_agents(tree) + _choose_default(tree)
    if isinstance(at(tree, "memory").get("search"), dict):
        _move_search(tree, made(tree, "agents", "defaults"))
        changes.append(tr("memory.search is now agents.defaults.memorySearch."))
    for agent in agents_in(tree):
        if isinstance(at(agent, "memory").get("search"), dict):
            _move_search(agent, agent)
            changes.append(tr("memory.search of the agent {id} is now memorySearch.", id=agent.get("id")))
    for holder in (tree, *agents_in(tree)):
        if "timeoutSeconds" in (commands := at(holder, "tools", "exec")):
            commands.setdefault("timeoutSec", commands.pop("timeoutSeconds"))
            changes.append(tr("tools.exec.timeoutSeconds is now timeoutSec."))
    return changes


def _list_agents(tree: Tree) -> list[str]:
    agents = at(tree, "agents")
    entries = agents.get("entries")
    if not isinstance(entries, dict) or not isinstance(agents.get("list", []), list):
        return []
    for agent_id in agents.pop("entries"):
        agent = {"id": agent_id} | at(entries, agent_id)
        # There, an agent's own model has only the fallbacks that it lists. Here it would inherit some.
        if (model := agent.get("model")) and at(agents, "defaults", "model").get("fallbacks"):
            own = model if isinstance(model, dict) else {"primary": model}
            agent["model"] = own | {"fallbacks": own.get("fallbacks", [])}
        if same := next((other for other in agents_in(tree) if other.get("id") == agent_id), None):
            same.update(agent | same)
        else:
            agents.setdefault("list", []).append(agent)
    return [tr("agents.entries is now agents.list.")]


def _choose_default(tree: Tree) -> list[str]:
    changes = []
    if at(tree, "agents").pop("ownership", None):
        changes.append(
            tr("agents.ownership is gone: a message that no binding matches goes to the default agent.")
        )
    if chosen := at(at(tree, "agents", "defaults").pop("systemAgent", None)).get("agentId"):
        agents = agents_in(tree)
        if not any(agent.get("default") for agent in agents):
            for agent in agents:
                if str(agent.get("id")).lower() == str(chosen).lower():
                    agent["default"] = True
        changes.append(
            tr("agents.defaults.systemAgent is now `default: true` on the agent {chosen}.", chosen=chosen)
        )
    return changes


def _move_search(holder: Tree, to: Tree) -> None:
    to["memorySearch"] = holder["memory"].pop("search") | at(to, "memorySearch")
    if not holder["memory"]:
        del holder["memory"]
