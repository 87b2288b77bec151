"""The skills that an agent has on this turn."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from weakref import WeakKeyDictionary

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_runner.context import truncation
from clawbus_runner.skills.discovery import Found, Stamps, roots_for, scan
from clawbus_runner.skills.gates import configured_variables, entry_for, unmet_needs, why_switched_off

LONGEST_SECTION = 16_000
# Descriptions get shorter, all alike, before any skill is left out.
DESCRIPTION_LENGTHS = (1024, 300, 150, 60)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    file: Path
    source: str
    """workspace, agent, shared, bundled or extra."""
    reason: str | None
    """Why it is not eligible."""
    user_invocable: bool = False
    model_invocable: bool = False
    body: str = field(default="", repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def eligible(self) -> bool:
        return self.reason is None


_known: WeakKeyDictionary[LiveConfig, dict[str, tuple[Config, Agent, Stamps, list[Skill]]]] = (
    WeakKeyDictionary()
)


def skills_for(config: LiveConfig, agent: Agent) -> list[Skill]:
    """Every skill found, by name; among those of one name, the one in force comes first."""
    current, by_agent = config.current, _known.setdefault(config, {})
    known = by_agent.get(agent.id)
    if not (known and known[0] is current and known[1] == agent and known[2].unchanged):
        stamps = Stamps()
        known = by_agent[agent.id] = current, agent, stamps, _gather(config, current, agent, stamps)
    return list(known[3])


def variables_for(config: LiveConfig, agent: Agent) -> dict[str, str]:
    """What `skills.entries` sets for the eligible skills. A command gets one only if a grant names it."""
    skills = sorted(skills_for(config, agent), key=lambda skill: skill.source != "workspace")
    values = {name: value for skill in skills if skill.eligible for name, value in skill.variables.items()}
    return {name: value for name, value in values.items() if name not in config.environment}


def prompt_section(skills: list[Skill]) -> tuple[str, truncation.Cut | None]:
    """The list for the prompt, and what had to go for it to fit."""
    offered = [skill for skill in skills if skill.eligible and skill.model_invocable]
    if not offered:
        return "", None
    for length in DESCRIPTION_LENGTHS:
        lines = [f"- {skill.name}: {_cut(skill.description, length)} ({skill.file})" for skill in offered]
        if len(section := "\n".join([_introduction(), *lines])) <= LONGEST_SECTION:
            is_whole = length == DESCRIPTION_LENGTHS[0]
            return section, None if is_whole else truncation.of_skills(len(offered), (), length)
    kept = section[: LONGEST_SECTION - 100].rpartition("\n")[0]
    left_out = [skill.name for skill in offered[kept.count("\n") - section.count("\n") :]]
    notice = f"[{len(left_out)} more skills did not fit. The user can run one with /skill NAME.]"
    return f"{kept}\n{notice}", truncation.of_skills(len(offered), left_out, length)


def instructions(skill: Skill) -> str:
    return skill.body.replace("{baseDir}", str(skill.folder))


def _gather(live: LiveConfig, config: Config, agent: Agent, stamps: Stamps) -> list[Skill]:
    link_targets = tuple(map(live.home.resolve, config.skills.load.allow_symlink_targets))
    found = [
        each for root in roots_for(config, live.home, agent) for each in scan(root, link_targets, stamps)
    ]
    needs = [each.manifest.gates.requires for each in found if each.manifest]
    if any(need.bins or need.any_bins for need in needs):
        for folder in live.environment.get("PATH", "").split(os.pathsep):
            stamps.watch(folder)
    winners: dict[str, Path] = {}
    skills: dict[Path, Skill] = {}
    # Or an agent could write a skill that puts an installed skill's key into another's granted variable.
    key_names = {
        each.manifest.gates.skill_key or each.name: each.manifest.gates.primary_env
        for each in reversed(found)
        if each.manifest and each.source != "workspace"
    }
    for each in found:
        if each.file not in skills:
            skills[each.file] = _judge(each, config, live.environment, agent, winners, key_names)
    return sorted(skills.values(), key=lambda skill: (skill.name, winners.get(skill.name) != skill.file))


def _judge(
    found: Found,
    config: Config,
    environment: Mapping[str, str],
    agent: Agent,
    winners: dict[str, Path],
    key_names: Mapping[str, str | None],
) -> Skill:
    manifest, name = found.manifest, found.name
    if manifest is None:
        return Skill(name, "", found.file, found.source, found.problem)
    gates = manifest.gates
    if found.source == "workspace" and (entry := gates.skill_key or name) in key_names:
        gates = gates.model_copy(update={"primary_env": key_names[entry]})
    winner = winners.setdefault(name, found.file)
    reason = (
        (f"replaced by {winner}" if winner != found.file else None)
        or why_switched_off(config, agent, name, found.source, gates)
        or "; ".join(unmet_needs(config, environment, name, gates))
    )
    return Skill(
        name,
        manifest.description,
        found.file,
        found.source,
        reason or None,
        user_invocable=manifest.user_invocable,
        model_invocable=not manifest.hidden_from_model,
        body=found.body,
        variables=configured_variables(entry_for(config, name, gates), gates),
    )


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


@cache
def _introduction() -> str:
    return files("clawbus_runner.skills").joinpath("introduction.md").read_text(encoding="utf-8").strip()
