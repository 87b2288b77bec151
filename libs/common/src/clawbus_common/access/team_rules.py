"""Which agents an agent may spawn or write to. The runner enforces these rules, and the dashboard shows them."""

from fnmatch import fnmatchcase

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.text.i18n import in_language, tr


def _listed(agent_id: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(agent_id, pattern.lower()) for pattern in patterns)


def why_not_spawn(config: Config, agent: Agent, target: str) -> str | None:
    """Tells a model why it may not start `target` as a sub-agent. Returns `None` if it may."""
    if not config.agents.find(target):
        return config.agents.unknown(target)
    if target == agent.id or _listed(target, config.subagents(agent).allow_agents):
        return None
    return f"{agent.id} may not hire {target}. The owner can add it to subagents.allowAgents of {agent.id}."


def may_run(config: Config, agent: Agent, pipeline: str) -> bool:
    """Whether an agent may spawn the agent of each step of a pipeline."""
    return not any(why_not_spawn(config, agent, step.agent_id) for step in config.plan(pipeline).steps)


def missing_to_reach(config: Config, agent: Agent, target: str) -> dict[str, str]:
    """Returns the settings that keep an agent from `target`'s sessions, each with what to do about it."""
    visibility, between = config.tools.sessions.visibility, config.tools.agent_to_agent
    missing = {}
    if visibility not in (("agent", "all") if target == agent.id else ("all",)):
        missing["tools.sessions.visibility"] = tr('set tools.sessions.visibility to "all"')
    if target != agent.id and not between.enabled:
        missing["tools.agentToAgent.enabled"] = tr("set tools.agentToAgent.enabled to true")
    if (
        target != agent.id
        and between.allow
        and not all(_listed(each, between.allow) for each in (agent.id, target))
    ):
        missing["tools.agentToAgent.allow"] = tr(
            "put both {agent} and {other} in tools.agentToAgent.allow", agent=agent.id, other=target
        )
    return missing


def why_not_reach(config: Config, agent: Agent, target: str) -> str | None:
    """Tells a model why it may not write to or read `target`'s lasting sessions. Returns `None` if it may."""
    if not config.agents.find(target):
        return config.agents.unknown(target)
    with in_language("en"):
        fixes = missing_to_reach(config, agent, target).values()
    if fixes:
        return f"{agent.id} may not reach the sessions of {target}. The owner can {', and '.join(fixes)}."
    return None
