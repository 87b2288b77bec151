"""Turns what a skill or a job needs into the narrowest grants that let it run, and finds those that an agent lacks."""

import sys
from contextlib import suppress

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.events.grants import Grant
from clawbus_runner.proxy.hosts import host_entry, host_problem
from clawbus_runner.sandbox import grants
from clawbus_runner.skills.catalog import Skill, variables_for
from clawbus_runner.skills.needs import Needs


def grants_for(needs: Needs, config: Config) -> list[Grant]:
    """Returns a grant for each program and script: of its hosts where those can be granted, or else the network."""
    wanted = []
    for command in needs.commands:
        hosts = []
        for host in command.hosts:
            with suppress(ClawbusError):
                hosts.append(host_entry(host))
        public = tuple(host for host in hosts if not host_problem(host, config))
        # A private address that takes a key is a server on the LAN. Only Linux has the proxy for named hosts.
        if (needs.keys and len(public) < len(hosts)) or sys.platform != "linux":
            public = ()
        wanted.append(Grant(prefix=command.prefix, network=not public, hosts=public, env=needs.keys))
    return wanted


def lacking(needs: Needs, config: LiveConfig, agent: Agent) -> list[Grant]:
    """Returns the grants without which these commands surely ask the owner, or fail.

    One without a prefix names keys for which no narrow grant can be found. It is never offered.
    """
    current = config.current
    mode = agent.tools.exec.chosen_mode or current.tools.exec.chosen_mode
    if not needs.is_certain or mode in ("full", "deny"):
        return []
    standing = grants.standing_grants(current, config.home, agent)
    if not needs.commands:
        known = {*config.environment, *variables_for(config, agent)}
        missing = tuple(
            key for key in needs.keys if key in known and key not in grants.combined(list(standing)).env
        )
        return [Grant(env=missing)] if missing else []
    return [
        grant
        for grant, command in zip(grants_for(needs, current), needs.commands, strict=True)
        # Without a key, a private address is as likely one of the agent's own servers.
        if (grant.env or (command.hosts and (grant.hosts or sys.platform != "linux")))
        and not grants.satisfies(grants.combined(grants.covering(standing, grant.prefix)), grant)
    ]


def ungranted(skill: Skill, config: LiveConfig, agent: Agent) -> str | None:
    """Says in plain words what a usable skill's commands need and have not been granted, if anything."""
    missing = lacking(skill.needs, config, agent) if skill.eligible else []
    return grants.describe_access(grants.combined(missing)) if missing else None
