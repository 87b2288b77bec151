"""Which tools an agent has: its profile, then the config's lists, then those in TOOLS.md. A deny always wins."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import yaml

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_runner.tools.tool import Scope, Tool

FROM_MCP = "*__*"
GROUPS = {
    "group:fs": ("read", "write", "edit", "apply_patch"),
    "group:runtime": ("exec", "process"),
    "group:web": ("web_search", "web_fetch"),
    "group:memory": ("memory_*",),
    "group:sessions": ("sessions_*", "subagents", "pipeline", "session_status"),
    "group:messaging": ("message",),
    "group:automation": ("cron", "gateway"),
    "group:plugins": (FROM_MCP,),
    "bash": ("exec",),
}
GROUPS["group:openclaw"] = tuple(name for names in GROUPS.values() for name in names if name != FROM_MCP)
ALSO_NAMED = {"apply_patch": "write"}
"""A list that names `write` means the patch too, which can do all that `write` can."""
NOT_FOR_SUBAGENTS = ("message", "sessions_send", "sessions_list", "cron", "gateway")
PROFILES = {
    "minimal": ("session_status",),
    "coding": (
        "group:fs",
        "group:runtime",
        "group:web",
        "group:sessions",
        "group:memory",
        "cron",
        "group:plugins",
    ),
    "messaging": ("group:messaging", "group:sessions"),
    "full": ("*",),
}


def permitted(
    tools: Iterable[Tool[Any]], scope: Scope, front_matter: str, only: tuple[str, ...] | None = None
) -> list[Tool[Any]]:
    """Returns the tools that every allow-list names, that no deny-list does, and that the audience may have."""
    shared, own = scope.config.current.tools, scope.agent.tools
    file_allow, file_deny = _lists_in(front_matter)
    allow_lists = [(*PROFILES[own.profile or shared.profile or "full"], *shared.also_allow, *own.also_allow)]
    allow_lists += [(*layer.allow, *layer.also_allow) for layer in (shared, own) if layer.allow]
    allow_lists += [names for names in (file_allow, only) if names is not None]
    denied = (*shared.deny, *own.deny, *file_deny)
    if scope.is_subagent:
        narrower = shared.subagents.tools
        denied += (*NOT_FOR_SUBAGENTS, *narrower.deny)
        allow_lists += [tuple(narrower.allow)] if narrower.allow else []
    return [
        tool
        for tool in tools
        if all(_matches(tool.name, allowed) for allowed in allow_lists)
        and not _matches(tool.name, denied)
        and tool.available(scope)
    ]


@lru_cache(maxsize=4096)
def _matches(name: str, entries: Sequence[str]) -> bool:
    patterns = (pattern for entry in entries for pattern in GROUPS.get(entry.lower(), (entry.lower(),)))
    names = (name.lower(), ALSO_NAMED.get(name, name.lower()))
    return any(fnmatchcase(each, pattern) for pattern in patterns for each in names)


@lru_cache(maxsize=64)
def _lists_in(front_matter: str) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """Returns the `allow` and `deny` lists of TOOLS.md.

    A list that cannot be read stops the turn: going on would hand out tools that were to be withheld.
    """
    try:
        # Every value stays a string, whatever it looks like.
        data = yaml.load(front_matter, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise ClawbusError(
            tr("The front matter of TOOLS.md is not valid YAML ({cause}). Correct it.", cause=cause)
        ) from None
    lists = data.get("tools", data) if isinstance(data, dict) else {}
    if not isinstance(lists, dict):
        raise ClawbusError(tr("In the front matter of TOOLS.md, put the lists under `allow` and `deny`."))
    return _names(lists["allow"]) if lists.get("allow", "") != "" else None, _names(lists.get("deny", ""))


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return tuple(value.replace(",", " ").replace("，", " ").split())
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return tuple(value)
    raise ClawbusError(tr("In the front matter of TOOLS.md, `allow` and `deny` must be lists of tool names."))
