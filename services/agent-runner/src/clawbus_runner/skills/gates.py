"""Whether a skill can work here, for this agent."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.skills import SkillEntry
from clawbus_common.text.i18n import tr
from clawbus_runner.skills.manifest import Gates

SYSTEMS = {"macos": "darwin", "windows": "win32"}


def entry_for(config: Config, name: str, gates: Gates) -> SkillEntry:
    """Returns a skill's entry in `skills.entries`, or an empty one."""
    return config.skills.entries.get(gates.skill_key or name) or SkillEntry()


def configured_variables(entry: SkillEntry, gates: Gates) -> dict[str, str]:
    """Returns the variables that a skill's entry sets, its API key included."""
    values = ({gates.primary_env: entry.api_key} if gates.primary_env else {}) | entry.env
    return {name: value for name, value in values.items() if value}


def why_switched_off(config: Config, agent: Agent, name: str, source: str, gates: Gates) -> str | None:
    """Returns the setting that keeps a skill from this agent, if any does."""
    if not entry_for(config, name, gates).enabled:
        return tr("disabled by skills.entries.{key}.enabled", key=gates.skill_key or name)
    listed = agent.skills if agent.skills is not None else config.agents.defaults.skills
    if listed is not None and name not in listed:
        return tr("not in the skills list of the agent {agent}", agent=agent.id)
    bundled = config.skills.allow_bundled
    if source == "bundled" and bundled is not None and name not in bundled:
        return tr("not in skills.allowBundled")
    return None


def is_installed(program: str, environment: Mapping[str, str]) -> bool:
    return "\0" not in program and bool(shutil.which(program, path=environment.get("PATH")))


def unmet_needs(config: Config, environment: Mapping[str, str], name: str, gates: Gates) -> Iterator[str]:
    """Yields each thing that a skill requires and this machine lacks."""
    if gates.os and sys.platform not in (SYSTEMS.get(system.lower(), system.lower()) for system in gates.os):
        yield tr("runs only on {systems}", systems=", ".join(gates.os))
        return
    if gates.always:
        return
    needs = gates.requires
    if missing := [program for program in needs.bins if not is_installed(program, environment)]:
        yield tr("needs {names} on PATH", names=", ".join(missing))
    if needs.any_bins and not any(is_installed(program, environment) for program in needs.any_bins):
        yield tr("needs one of {names} on PATH", names=", ".join(needs.any_bins))
    known = {*environment, *configured_variables(entry_for(config, name, gates), gates)}
    if missing := [variable for variable in needs.env if variable not in known]:
        yield tr("needs {names} in .env", names=", ".join(missing))
    if missing := [path for path in needs.config if not _is_set(config, path)]:
        yield tr("needs {names} in the config", names=", ".join(missing))


def _is_set(config: Config, path: str) -> bool:
    value: Any = config.model_dump(by_alias=True, exclude_unset=True)
    for part in path.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return bool(value) or value == {}
