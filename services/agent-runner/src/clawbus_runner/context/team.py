"""Tells an agent, in its prompt, of the colleagues and pipelines that it may use."""

from clawbus_common.access.team_rules import may_run, why_not_reach, why_not_spawn
from clawbus_common.config.schema import Config
from clawbus_runner.tools.tool import Scope


def usable_pipelines(scope: Scope) -> list[str]:
    """Returns the pipelines that the agent may start, but for those that it is a step of."""
    config, inside = scope.config.current, scope.delegation.pipelines if scope.delegation else ()
    return [name for name in config.pipelines if name not in inside and may_run(config, scope.agent, name)]


def order_of(config: Config, pipeline: str) -> str:
    """Returns a pipeline's agents as one line."""
    return " → ".join(step.agent_id for step in config.plan(pipeline).steps)


def roster(scope: Scope, tools: list[str]) -> str:
    """Returns the prompt's list of colleagues and pipelines. It applies the same rules as the tools do."""
    config, lines = scope.config.current, []
    for other in config.agents.all:
        checks = {"sessions_spawn": why_not_spawn, "sessions_send": why_not_reach}
        ways = [
            tool
            for tool, why_not in checks.items()
            if tool in tools and not why_not(config, scope.agent, other.id)
        ]
        if ways and other.id != scope.agent.id:
            lines.append(
                f"- {other.id} ({', '.join(ways)}): {other.description or other.name or 'a colleague'}"
            )
    if "pipeline" in tools:
        for name in usable_pipelines(scope):
            order = order_of(config, name)
            lines.append(f"- {name} (pipeline: {order}): {config.pipelines[name].description}".rstrip(": "))
    how = (
        "Reach these by agentId with the tools named, never with `message`. "
        "They see only what you write to them, and the `files` that you pass."
    )
    return "\n".join([how, *lines]) if lines else ""
