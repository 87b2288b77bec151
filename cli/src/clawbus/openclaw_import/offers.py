"""What an import offers: grants for skills and jobs, and the mark for groups that look like the owner's own.

OpenClaw gave commands every key and host, and groups the owner's tools. Here each needs the owner's yes.
"""

import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from clawbus.openclaw_import.config_plan import ConfigPlan
from clawbus.openclaw_import.report import ImportReport
from clawbus_common.access import own_groups, policy
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Address
from clawbus_common.events.schedules import Job
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.public import accept_offer, grant_offers, job_needs, skill_needs_under, skills_for


@dataclass(frozen=True)
class Answers:
    """How the owner answers the offers: by flags, or else on a terminal."""

    grant: bool | None = None
    own_groups: Collection[str] = ()
    confirm: Callable[[str], bool] | None = None


def check_groups(config: Config, answers: Answers) -> None:
    """Raises `ClawbusError` if a group that is to be marked is not in the config."""
    listed = [group.chat for group in _listed_groups(config)]
    if unknown := [chat for chat in answers.own_groups if chat not in listed]:
        raise ClawbusError(
            tr(
                "Nothing was imported, because the config lists no group {chat}. It lists: {listed}.",
                chat=unknown[0],
                listed=", ".join(dict.fromkeys(listed)) or tr("none"),
            )
        )


def offer_groups(config: Config, home: Home, answers: Answers, report: ImportReport) -> bool:
    """Offers the mark for each group that looks like the owner's own. Returns whether any was marked."""
    groups: dict[str, list[Address]] = {}
    for group in _listed_groups(config):
        groups.setdefault(group.chat, []).append(group)
    is_any_marked = False
    for chat, (group, *_) in groups.items():
        is_named = chat in answers.own_groups
        if own_groups.is_marked(config, group) or not (
            is_named or all(_is_owners(config, each) for each in groups[chat])
        ):
            continue
        question = tr(
            "The group {chat} looks like your own. Marked as such, it would have your memory and commands, and "
            "whoever is in it could read the answers. Mark it?",
            chat=chat,
        )
        if not report.dry_run and (is_named or (answers.confirm and answers.confirm(question))):
            own_groups.set_mark(home, group)
            report.granted.append(tr("The group {chat} is marked as your own.", chat=chat))
            is_any_marked = True
        else:
            report.offers.append(
                tr(
                    "The group {chat} looks like your own, and has neither your memory nor commands until you mark "
                    "it. If nobody else is in it, run `{command}`, or send `/group own` there.",
                    chat=chat,
                    command=_again(report, f"--own-group={chat}"),
                )
            )
    return is_any_marked


def offer_grants(home: Home, jobs: Sequence[Job], answers: Answers, report: ImportReport) -> None:
    """Lists the skills and jobs that lack a key or a host, and grants what the owner accepts."""
    config = LiveConfig(home)
    waiting: set[str] = set()
    for offer in grant_offers(config, jobs):
        if not (offer.lacking or waiting.intersection(offer.skills)):
            continue
        whom = offer.agent_id or tr("every agent")
        heading = (
            tr("The skill {name}, for {whom}:", name=offer.name, whom=whom)
            if offer.folder
            else tr("The job {name!r}, for {whom}:", name=offer.name, whom=whom)
        )
        text = "\n      ".join([heading, *offer.lines()])
        answer = answers.grant
        if offer.grants and answer is None and answers.confirm:
            answer = answers.confirm(f"{text}\n" + tr("Grant them?"))
        if offer.grants and answer:
            accept_offer(config, offer)
            report.granted.append(text)
            continue
        waiting.add(offer.name)
        if offer.grants:
            command = offer.command if offer.folder else _again(report, "--grant")
            text += "\n      " + tr("To grant this, run `{command}`.", command=command)
        report.offers.append(text)
    if waiting:
        report.offers.append(
            tr(
                "Until then such commands ask you first, and a job waits for your answer. `{command}` grants all.",
                command=_again(report, "--grant"),
            )
        )
    for agent in config.current.agents.all:
        report.problems += [
            tr(
                "The skill {name} is off: {reason}. Once it is on, see `clawbus skills list`.",
                name=skill.name,
                reason=skill.reason,
            )
            for skill in skills_for(config, agent)
            if skill.is_wanting and skill.needs.is_certain
        ]


def preview_grants(plan: ConfigPlan, jobs: Sequence[Job], report: ImportReport) -> None:
    """Lists what the skills and jobs will need, in a dry run, from where their files are now."""
    config, found = plan.config, {}
    workspaces: dict[str | None, Path] = {}
    for move in plan.layout.moves(config):
        workspaces.setdefault(move.agent_id, move.folder)
        for folder in (
            (move.folder / "skills", move.folder / ".agents/skills") if move.agent_id else (move.folder,)
        ):
            for name, needs in skill_needs_under(folder, config, plan.environment).items():
                found[tr("The skill {name}", name=name)] = needs
    for job in jobs:
        workspace = workspaces.get(job.agent_id, Path(report.source))
        found[tr("The job {name!r}", name=job.name)] = job_needs(
            job.text, workspace, config, plan.environment
        )
    report.offers += [
        tr(
            "{what} will need {names}. The import offers to grant that.",
            what=what,
            names=", ".join((*needs.keys, *needs.hosts)),
        )
        for what, needs in found.items()
        if needs.is_certain
    ]


def _again(report: ImportReport, flag: str) -> str:
    return shlex.join(["clawbus", "import", "openclaw", report.source, flag])


def _listed_groups(config: Config) -> Iterator[Address]:
    for account, bot in config.channels.telegram.bots.items():
        yield from (group for chat in bot.groups if (group := telegram_address(account, chat)).group)


def _is_owners(config: Config, group: Address) -> bool:
    """Whether only the owner may speak in a group, or it is closed to strangers and has topics for agents."""
    bot = config.channels.telegram.bots[group.account]
    places = [group.model_copy(update={"thread": topic}) for topic in (None, *bot.groups[group.chat].topics)]
    people = {f"{group.channel}:{person}" for place in places for person in policy.speakers(config, place)}
    bound = {
        binding.match.peer.id.partition(":topic:")[:2] for binding in config.bindings if binding.match.peer
    }
    has_agents = (group.chat, ":topic:") in bound or any(
        policy.rules_for(config, place).agent_id for place in places
    )
    is_private = people <= config.owners or (has_agents and f"{group.channel}:*" not in people)
    return bool(config.owners) and policy.is_served(config, group) and is_private
