"""Finds what is wrong with the agents' workspaces, without starting a turn."""

import os

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.home.files import Folders
from clawbus_common.text.i18n import tr
from clawbus_runner.context.skill_list import skill_list
from clawbus_runner.context.system_prompt import within_caps
from clawbus_runner.context.truncation import Truncation, unreadable
from clawbus_runner.context.workspace_alerts import vanished_notice
from clawbus_runner.skill_installer.needs import ungranted
from clawbus_runner.skill_installer.offers import skill_offer
from clawbus_runner.skills.catalog import skills_for
from clawbus_runner.workspace.prompt_files import read_file, read_memories
from clawbus_runner.workspace.record import PROMPT_FILES, WorkspaceRecord, predates_record


def workspace_problems(config: LiveConfig) -> tuple[list[str], list[str]]:
    """Returns the errors, which stop an agent, and the warnings."""
    errors, warnings = [], []
    for agent in config.current.agents.all:
        workspace = config.current.workspace(config.home, agent)
        record = WorkspaceRecord(config.current, config.home, agent)
        if record.has_vanished:
            errors.append(vanished_notice(agent.id, workspace))
            continue
        if predates_record(config.home) and not (record.is_known or workspace.is_dir()):
            warnings.append(
                tr(
                    "The workspace of {agent}, {folder}, is missing. If it had one, put it back.",
                    agent=agent.id,
                    folder=workspace,
                )
            )
        nearest = next(place for place in (workspace, *workspace.parents) if os.path.exists(place))  # noqa: PTH110
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            errors.append(
                tr(
                    "{agent} cannot write in {folder}. Correct its `workspace`, or remove that key.",
                    agent=agent.id,
                    folder=workspace,
                )
            )
            continue
        if nearest not in (workspace, workspace.parent) and not workspace.is_relative_to(config.home.root):
            warnings.append(
                tr(
                    "{folder} does not exist. Is the workspace of {agent} another machine's?",
                    folder=workspace.parent,
                    agent=agent.id,
                )
            )
        warnings += [cut.notice(agent.id) for cut in _truncations(config, agent)]
        warnings += [
            f"{skill.file}: {skill.reason}." for skill in skills_for(config, agent) if not skill.description
        ]
        warnings += _ungranted_skills(config, agent)
    return errors, list(dict.fromkeys(warnings))


def _ungranted_skills(config: LiveConfig, agent: Agent) -> list[str]:
    """Names each skill whose commands will ask, where a grant would spare that."""
    return [
        tr(
            "The skill {name} has not been granted {access}, so its commands ask first. Run `{command}`.",
            name=skill.name,
            access=access,
            command=offer.command,
        )
        for skill in skills_for(config, agent)
        if (access := ungranted(skill, config, agent)) and (offer := skill_offer(config, agent, skill)).grants
    ]


def _truncations(config: LiveConfig, agent: Agent) -> list[Truncation]:
    """Returns what the owner's prompt lacks with any model."""
    folders = Folders(config.current.workspace(config.home, agent))
    files, damaged = read_memories(folders), []
    for name in (name for name in PROMPT_FILES if name != "MEMORY.md"):
        try:
            file = read_file(folders, name)
        except ClawbusError as error:
            damaged.append(unreadable(name, str(error)))
            continue
        if name != "HEARTBEAT.md":
            files.append(file)
        elif file.problem:
            damaged.append(unreadable(name, file.problem))
    truncations = within_caps([file for file in files if file.body], config.current.agents.defaults)[1]
    return [*damaged, *truncations, *filter(None, [skill_list(skills_for(config, agent))[1]])]
