"""Whom an agent may reach. The refusals and the prompt both come from here, so they cannot disagree."""

from clawbus_common.access import session_keys
from clawbus_common.access.team_rules import may_run, why_not_reach, why_not_spawn
from clawbus_common.config.schema import Config
from clawbus_runner.tools.tool import Scope


def why_not_see(scope: Scope, children: list[str], key: str) -> str | None:
    config = scope.config.current
    if key == scope.session_key or (key in children and config.tools.sessions.visibility != "self"):
        return None
    if scope.is_subagent:
        return "A sub-agent sees only its own session and those that it began."
    return why_not_reach(config, scope.agent, session_keys.split(key)[0] or "")


def usable_pipelines(scope: Scope) -> list[str]:
    config, inside = scope.config.current, scope.delegation.pipelines if scope.delegation else ()
    return [name for name in config.pipelines if name not in inside and may_run(config, scope.agent, name)]


def order_of(config: Config, pipeline: str) -> str:
    return " → ".join(step.agent_id for step in config.plan(pipeline).steps)


def roster(scope: Scope, tools: list[str]) -> str:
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
    how = "Reach these by agentId with the tools named, never with `message`. They see only what you write to them."
    return "\n".join([how, *lines]) if lines else ""
