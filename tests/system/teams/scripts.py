"""Scripted models for teams."""

import json
import re

from tests.fakes.provider import Reply, call

TIERS = {"models": {"tiers": {tier: f"fake/{tier}" for tier in ("low", "mid", "high")}}}


def speaker(request):
    return re.match(r"You are ([\w-]+)", request.system)[1]


def spawn_agents(*agents, task):
    return Reply(calls=[("sessions_spawn", {"agentId": agent, "task": task}) for agent in agents])


def step_of(request):
    return sum(message["role"] == "assistant" for message in request.messages)


def following(plays):
    """Each agent gives its replies in order. The step comes from the request, so a repeat gets the same reply."""

    def script(request):
        reply = plays[speaker(request)][step_of(request)]
        return reply(request) if callable(reply) else reply

    return script


def prompt_size(request):
    return len(json.dumps([request.messages, request.body["tools"]], ensure_ascii=False))


async def init_team(clawbus, team, *options):
    result = await clawbus.run("init", "--team", team, *options)
    assert result.code == 0, result.err
    return result


def contents(root):
    """Every file of a home that a person would look at."""
    files = (path for path in root.rglob("*") if path.is_file())
    inner = ("log", "logs", "run", "projections", "state")
    return {
        str(path.relative_to(root)): path.read_bytes()
        for path in files
        if path.relative_to(root).parts[0] not in inner
    }


def note(path, content):
    return call("write", path=path, content=content, append=True)
