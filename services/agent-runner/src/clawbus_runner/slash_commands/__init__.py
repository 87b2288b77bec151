"""Answers the slash commands. None of them calls a model."""

from collections.abc import Awaitable, Callable

from clawbus_common.events.steering import CommandAnswered
from clawbus_runner.slash_commands import approve, control, preferences, reports
from clawbus_runner.slash_commands.invocation import Invocation

__all__ = ["HANDLERS", "Invocation"]

HANDLERS: dict[str | None, Callable[[Invocation], Awaitable[CommandAnswered]]] = {
    "new": control.new,
    "stop": control.stop,
    "status": reports.status,
    "usage": reports.usage,
    "context": reports.context_use,
    "model": preferences.model,
    "think": preferences.think,
    "verbose": preferences.verbose,
    "tools": reports.tools,
    "skill": reports.skill,
    "subagents": control.subagents,
    "pipeline": control.pipeline,
    "approve": approve.approve,
    "group": reports.group,
    "whoami": reports.whoami,
    "help": reports.show_help,
}
