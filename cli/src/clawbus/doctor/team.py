"""Finds agents that cannot reach one another, and names of agents that do not exist."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import combinations

from clawbus.doctor.findings import Finding, warnings_or_ok
from clawbus_common.access.team_rules import missing_to_reach, why_not_spawn
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.text.i18n import tr

MOST_PAIRS_NAMED = 6


def check_team(config: Config) -> list[Finding]:
    """Reports whether the agents can reach one another."""
    agents = config.agents.all
    apart = [pair for pair in combinations(agents, 2) if not _are_linked(config, *pair)]
    if apart:
        named = ", ".join(
            tr("{one} and {other}", one=one.id, other=other.id) for one, other in apart[:MOST_PAIRS_NAMED]
        )
        more = len(apart) - MOST_PAIRS_NAMED
        well = (
            tr(
                "Each agent has a colleague. No direct way joins {named}, or {more} more.",
                named=named,
                more=more,
            )
            if more > 0
            else tr("Each agent has a colleague. No direct way joins {named}.", named=named)
        )
    else:
        well = (
            tr("Of any two agents, one can reach the other.")
            if len(agents) > 1
            else tr("There is one agent.")
        )
    return warnings_or_ok("team", [*_unknown_ids(config), *_cut_off(config, apart)], well)


def _are_linked(config: Config, one: Agent, other: Agent) -> bool:
    teams = ({step.agent_id for step in config.plan(name).steps} for name in config.pipelines)
    return (
        not missing_to_reach(config, one, other.id)
        or not (why_not_spawn(config, one, other.id) and why_not_spawn(config, other, one.id))
        or any({one.id, other.id} <= team for team in teams)
    )


def _unknown_ids(config: Config) -> Iterator[str]:
    lists = {
        "tools.agentToAgent.allow": config.tools.agent_to_agent.allow,
        "agents.defaults.subagents.allowAgents": config.agents.defaults.subagents.allow_agents,
    }
    for index, agent in enumerate(config.agents.listed):
        lists[f"agents.list[{index}].subagents.allowAgents"] = agent.subagents.allow_agents
    for key, patterns in lists.items():
        for pattern in patterns:
            if not any(fnmatchcase(agent.id, pattern.lower()) for agent in config.agents.all):
                yield f"{key}: {config.agents.unknown(pattern)}"


def _cut_off(config: Config, apart: list[tuple[Agent, Agent]]) -> Iterator[str]:
    between, visibility, agents = (
        config.tools.agent_to_agent,
        config.tools.sessions.visibility,
        config.agents.all,
    )
    if between.enabled and visibility != "all":
        yield tr(
            'tools.agentToAgent has no effect while tools.sessions.visibility is "{visibility}". '
            'Set it to "all".',
            visibility=visibility,
        )
    if between.allow and not between.enabled:
        yield tr("tools.agentToAgent.allow has no effect until you set tools.agentToAgent.enabled to true.")
    for agent in agents:
        others = [other if one is agent else one for one, other in apart if agent.id in (one.id, other.id)]
        if others and len(others) == len(agents) - 1:
            fixes = tr(", and ").join(missing_to_reach(config, agent, others[0].id).values())
            yield (
                tr(
                    "{agent_id} cannot reach {others}, nor be reached. If they should work "
                    "together, {fixes}; or list one in the other's subagents.allowAgents.",
                    agent_id=agent.id,
                    others=", ".join(other.id for other in others),
                    fixes=fixes,
                )
            )
