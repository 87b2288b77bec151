"""The Team page: who answers where, and who may call whom."""

from collections.abc import Iterator

from fastapi import APIRouter

from clawbus_common.access import team_rules
from clawbus_common.access.bindings import account_in, is_for_another_app
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.channels import Binding
from clawbus_common.events.session import Json
from clawbus_common.runtime.service import Service


def routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("")
    async def team() -> Json:
        config = service.config.current
        places = list(_places(config))
        return {
            "agents": [
                _agent(config, agent) | {"places": [place for id_, place in places if id_ == agent.id]}
                for agent in config.agents.all
            ],
            "pipelines": [_pipeline(config, name) for name in config.pipelines],
        }

    return router


def _agent(config: Config, agent: Agent) -> Json:
    return {
        "id": agent.id,
        "name": agent.name,
        "description": agent.description,
        "default": agent.id == config.agents.default.id,
        "models": config.model_chain(agent),
        "colleagues": {
            other.id: {
                "spawn": not team_rules.why_not_spawn(config, agent, other.id),
                "missing_to_write": list(team_rules.missing_to_reach(config, agent, other.id)),
            }
            for other in config.agents.all
        },
    }


def _places(config: Config) -> Iterator[tuple[str | None, Json]]:
    """Yields each chat, device or hook for which the config names an agent. None holds a token or a secret."""
    for binding in config.bindings:
        yield binding.agent_id, _binding(config, binding)
    for account, bot in config.channels.telegram.bots.items():
        for chat, group in bot.groups.items():
            for thread, topic in group.topics.items():
                place = {"channel": "telegram", "account": account, "peer": f"{chat}:topic:{thread}"}
                yield topic.agent_id, {"kind": "group", **place}
    terminals = config.terminals
    for mac, device in terminals.devices.items():
        yield device.agent_id, {"kind": "device", "peer": mac}
    for number, point in enumerate(terminals.xiaozhi.access_points, 1):
        yield point.agent_id, {"kind": "accessPoint", "peer": str(number)}
    yield terminals.tasks.agent_id, {"kind": "tasks"}
    for name, hook in config.hooks.items():
        yield hook.agent_id, {"kind": "hook", "peer": name}


def _binding(config: Config, binding: Binding) -> Json:
    match, peer = binding.match, binding.match.peer
    return {
        "kind": "chats" if not peer else "direct" if peer.kind in ("direct", "dm") else "group",
        "channel": match.channel.lower(),
        "account": account_in(config, match),
        "peer": peer and peer.id,
        "keywords": match.keywords,
        "pipeline": binding.pipeline,
        "unused": is_for_another_app(match),
    }


def _pipeline(config: Config, name: str) -> Json:
    return {
        "name": name,
        "description": config.pipelines[name].description,
        "steps": [
            {"agent_id": step.agent_id, "review": step.most_returns is not None}
            for step in config.plan(name).steps
        ],
        "started_by": [agent.id for agent in config.agents.all if team_rules.may_run(config, agent, name)],
    }
