"""Whether a skill can work here, for this agent."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.skills import SkillEntry
from clawbus_runner.skills.manifest import Gates

SYSTEMS = {"macos": "darwin", "windows": "win32"}


def entry_for(config: Config, name: str, gates: Gates) -> SkillEntry:
    return config.skills.entries.get(gates.skill_key or name) or SkillEntry()


def configured_variables(entry: SkillEntry, gates: Gates) -> dict[str, str]:
    values = ({gates.primary_env: entry.api_key} if gates.primary_env else {}) | entry.env
    return {name: value for name, value in values.items() if value}


def why_switched_off(config: Config, agent: Agent, name: str, source: str, gates: Gates) -> str | None:
    if not entry_for(config, name, gates).enabled:
        return f"disabled by skills.entries.{gates.skill_key or name}.enabled"
    listed = agent.skills if agent.skills is not None else config.agents.defaults.skills
    if listed is not None and name not in listed:
        return f"not in the skills list of the agent {agent.id}"
    bundled = config.skills.allow_bundled
    if source == "bundled" and bundled is not None and name not in bundled:
        return "not in skills.allowBundled"
    return None


def unmet_needs(config: Config, environment: Mapping[str, str], name: str, gates: Gates) -> Iterator[str]:
    def installed(program: str) -> bool:
        return "\0" not in program and bool(shutil.which(program, path=environment.get("PATH")))

    if gates.os and sys.platform not in (SYSTEMS.get(system.lower(), system.lower()) for system in gates.os):
        yield f"runs only on {', '.join(gates.os)}"
        return
    if gates.always:
        return
    needs = gates.requires
    if missing := [program for program in needs.bins if not installed(program)]:
        yield f"needs {', '.join(missing)} on PATH"
    if needs.any_bins and not any(map(installed, needs.any_bins)):
        yield f"needs one of {', '.join(needs.any_bins)} on PATH"
    known = {*environment, *configured_variables(entry_for(config, name, gates), gates)}
    if missing := [variable for variable in needs.env if variable not in known]:
        yield f"needs {', '.join(missing)} in .env"
    if missing := [path for path in needs.config if not _is_set(config, path)]:
        yield f"needs {', '.join(missing)} in the config"


def _is_set(config: Config, path: str) -> bool:
    value: Any = config.model_dump(by_alias=True, exclude_unset=True)
    for part in path.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return bool(value) or value == {}
