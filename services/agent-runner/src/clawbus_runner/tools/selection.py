"""Chooses the tools to offer where a model cannot take them all."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from clawbus_runner.tools.tool import Tool


def selected(tools: Sequence[Tool[Any]], most: int, room: int, context: Callable[[], str]) -> list[Tool[Any]]:
    """Returns at most `most` tools within `room` tokens, in their own order, so that a provider's cache lasts.

    Clawbus's and the device's come first, then those that `context` names. The servers share what is left
    equally, so one with hundreds of tools loses only its own.
    """
    if len(tools) <= most and sum(tool.schema_tokens for tool in tools) <= room:
        return list(tools)
    named, turns = set(re.findall(r"[\w-]+", context(), re.ASCII)), Counter[str | None]()
    ranks = {}
    for tool in tools:
        turns[tool.server] += 1
        # A server's own name for a tool counts too, unless it is an ordinary word.
        own = tool.name.partition("__")[2]
        is_named = tool.name in named or (own in named and not own.isalpha())
        ranks[tool.name] = (tool.server is not None, bool(tool.server) and not is_named, turns[tool.server])
    kept: set[str] = set()
    for tool in sorted(tools, key=lambda tool: ranks[tool.name]):
        if len(kept) < most and tool.schema_tokens <= room:
            kept.add(tool.name)
            room -= tool.schema_tokens
    return [tool for tool in tools if tool.name in kept]
