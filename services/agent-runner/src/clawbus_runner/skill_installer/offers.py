"""Offers grants for the skills and jobs that are in a home already, as after an import."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from clawbus_common.config.editing import editing, literal
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events.grants import Grant
from clawbus_common.events.schedules import Job
from clawbus_common.text.i18n import tr
from clawbus_runner.sandbox.grants import as_config, describe, describe_access
from clawbus_runner.skill_installer.granting import grants_key, settle
from clawbus_runner.skill_installer.needs import grants_for, lacking
from clawbus_runner.skill_installer.store import SkillStore
from clawbus_runner.skills.catalog import Skill, skills_for, variables_for
from clawbus_runner.skills.needs import Needs, job_needs


@dataclass(frozen=True)
class Offer:
    """The grants that one skill or job lacks."""

    name: str
    agent_id: str | None
    """Whom they would hold for, or `None` for every agent."""
    lacking: tuple[Grant, ...]
    folder: Path | None = None
    """A skill's."""
    is_editable: bool = False
    """It runs scripts that the agent can change."""
    skills: tuple[str, ...] = ()
    """The skills with offers of their own that a job names."""

    @property
    def grants(self) -> list[Grant]:
        return [grant for grant in self.lacking if grant.prefix]

    @property
    def command(self) -> str:
        """The command that accepts a skill's offer."""
        return shlex.join(
            ["clawbus", "skills", "grant", self.name, *(["--agent", self.agent_id] if self.agent_id else [])]
        )

    def lines(self) -> list[str]:
        """Says what is lacking, for the owner."""
        lines = [
            describe(grant)
            if grant.prefix
            else tr(
                "{access}, but no example shows for which command, so the agent will ask you",
                access=describe_access(grant),
            )
            for grant in self.lacking
        ]
        if self.is_editable:
            lines.append(tr("the agent can edit its scripts, and so use their grants for other things"))
        return lines + [tr("the grants of the skill {name}", name=name) for name in self.skills]


def skill_offer(config: LiveConfig, agent: Agent, skill: Skill, *, in_full: bool = False) -> Offer:
    """Returns what a skill lacks. With `in_full`, that is also the network for programs that may not need it."""
    is_shared = skill.source not in ("workspace", "agent")
    missing = lacking(skill.needs, config, agent)
    if in_full:
        missing = grants_for(skill.needs, config.current) or missing
    is_editable = skill.source == "workspace" and _has_scripts(skill.needs)
    return Offer(skill.name, None if is_shared else agent.id, tuple(missing), skill.folder, is_editable)


def offers_for(config: LiveConfig, jobs: Iterable[Job]) -> Iterator[Offer]:
    """Yields an offer for each usable skill of any agent, and each of these jobs, that lacks a key or a host."""
    current = config.current
    wanting: dict[str, list[Offer]] = {}
    for agent in current.agents.all:
        skills = (skill for skill in skills_for(config, agent) if skill.eligible)
        wanting[agent.id] = [
            offer for skill in skills if (offer := skill_offer(config, agent, skill)).lacking
        ]
    yield from dict.fromkeys(offer for offers in wanting.values() for offer in offers)
    for job in jobs:
        if runner := current.agents.find(job.agent_id):
            variables = {**variables_for(config, runner), **config.environment}
            needs = job_needs(job.text, current.workspace(config.home, runner), current, variables)
            offer = Offer(
                job.name, runner.id, tuple(lacking(needs, config, runner)), is_editable=_has_scripts(needs)
            )
            named = tuple(each.name for each in wanting[runner.id] if _names(job.text, each.name))
            if offer.lacking or named:
                yield replace(offer, skills=named)


def accept(config: LiveConfig, offer: Offer) -> None:
    """Adds an offer's grants to the config. Those of an installed skill go again when it is removed."""
    written = [literal(as_config(grant)) for grant in offer.grants]
    store = SkillStore(config.home, offer.agent_id)
    if offer.folder and offer.folder.parent == store.root and (record := store.find(offer.folder.name)):
        return settle(config.home, store, record, [*record.granted, *written])
    with editing(config.home) as edit:
        for grant in written:
            edit.append(grants_key(edit, offer.agent_id), grant)
    return None


def _has_scripts(needs: Needs) -> bool:
    return any(command.is_script for command in needs.commands)


def _names(text: str, skill: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(skill)}(?![a-z0-9])", text, re.IGNORECASE))
