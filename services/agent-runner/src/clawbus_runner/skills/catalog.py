"""The skills that an agent has on this turn."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.home.stamps import WatchedPaths
from clawbus_common.text.i18n import tr
from clawbus_runner.skills.discovery import FoundSkill, SkillRoot, roots_for, scan
from clawbus_runner.skills.gates import configured_variables, entry_for, unmet_needs, why_switched_off
from clawbus_runner.skills.needs import Needs, skill_needs


@dataclass(frozen=True)
class Skill:
    """A skill as it was found, whether or not it can be used."""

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
    keys: tuple[str, ...] = ()
    """Those of the variables that it needs which have a value."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    needs: Needs = field(default_factory=Needs)
    is_wanting: bool = False
    """It is off only for lack of something that it requires."""

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def eligible(self) -> bool:
        return self.reason is None


_known: WeakKeyDictionary[LiveConfig, dict[str, tuple[Config, Agent, WatchedPaths, list[Skill]]]] = (
    WeakKeyDictionary()
)


def skills_for(config: LiveConfig, agent: Agent) -> list[Skill]:
    """Returns every skill found, sorted by name. Among those of one name, the one in force comes first."""
    current, by_agent = config.current, _known.setdefault(config, {})
    known = by_agent.get(agent.id)
    if not (known and known[0] is current and known[1] == agent and known[2].unchanged):
        watched = WatchedPaths()
        known = by_agent[agent.id] = current, agent, watched, _gather(config, current, agent, watched)
    return list(known[3])


def variables_for(config: LiveConfig, agent: Agent) -> dict[str, str]:
    """Returns what `skills.entries` sets for the eligible skills. A command gets one only if a grant names it."""
    skills = sorted(skills_for(config, agent), key=lambda skill: skill.source != "workspace")
    values = {name: value for skill in skills if skill.eligible for name, value in skill.variables.items()}
    return {name: value for name, value in values.items() if name not in config.environment}


def needs_under(folder: Path, config: Config, environment: Mapping[str, str]) -> dict[str, Needs]:
    """Returns what each skill under a folder that is not in the home yet would need, by its name."""
    return {
        each.name: skill_needs(
            each.name, each.manifest.gates, each.body, each.file.parent, config, environment
        )
        for each in scan(SkillRoot("extra", folder), (), WatchedPaths())
        if each.manifest
    }


def instructions(skill: Skill) -> str:
    """Returns a skill's text, with its folder filled in."""
    return skill.body.replace("{baseDir}", str(skill.folder))


def _gather(live: LiveConfig, config: Config, agent: Agent, watched: WatchedPaths) -> list[Skill]:
    link_targets = tuple(map(live.home.resolve, config.skills.load.allow_symlink_targets))
    found = [
        each for root in roots_for(config, live.home, agent) for each in scan(root, link_targets, watched)
    ]
    needs = [each.manifest.gates.requires for each in found if each.manifest]
    if any(need.bins or need.any_bins for need in needs):
        for folder in live.environment.get("PATH", "").split(os.pathsep):
            watched.watch(folder)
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
            skills[each.file] = _evaluate(each, config, live.environment, agent, winners, key_names)
    return sorted(skills.values(), key=lambda skill: (skill.name, winners.get(skill.name) != skill.file))


def _evaluate(
    found: FoundSkill,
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
    replaced = tr("replaced by {file}", file=winner) if winner != found.file else None
    put_aside = replaced or why_switched_off(config, agent, name, found.source, gates)
    reason = put_aside or "; ".join(unmet_needs(config, environment, name, gates))
    variables = configured_variables(entry_for(config, name, gates), gates)
    needs = (
        Needs() if put_aside else skill_needs(name, gates, found.body, found.file.parent, config, environment)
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
        keys=tuple(key for key in needs.keys if key in environment or key in variables),
        variables=variables,
        needs=needs,
        is_wanting=bool(reason and not put_aside),
    )
