"""What the command line may use of the agent runner. Whatever is slow to import is imported when it is called."""

import logging
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.mcp import McpServer
from clawbus_common.errors import ClawbusError
from clawbus_runner.local.catalog import DEFAULT_MODEL, FALLBACK_MODEL
from clawbus_runner.local.catalog import profile as local_profile
from clawbus_runner.models.catalogue.openrouter_names import OWN_PROVIDER, misspelling, through_openrouter
from clawbus_runner.models.catalogue.price_changes import CATALOGUE_DATES
from clawbus_runner.models.catalogue.price_changes import CHECKED as PRICES_CHECKED
from clawbus_runner.models.catalogue.quirks import Cause
from clawbus_runner.models.catalogue.routes import key_variable
from clawbus_runner.models.inspection import describe_model, known_providers, why_no_route
from clawbus_runner.models.key_trial import Refusal, try_keys
from clawbus_runner.sandbox.environment import OWN_VARIABLES
from clawbus_runner.sandbox.grants import folder_problem, granted_folder
from clawbus_runner.sandbox.workbench.container import answers as container_answers
from clawbus_runner.workspace.prompt_files import LARGEST_FILE as LARGEST_PROMPT_FILE
from clawbus_runner.workspace.prompt_files import make_workspace, prepare_workspace, read_file
from clawbus_runner.workspace.record import PROMPT_FILES as PROMPT_FILES

if TYPE_CHECKING:
    from clawbus_common.bus.log import Log
    from clawbus_common.config.schema import Config
    from clawbus_common.events.codec import Record
    from clawbus_common.events.schedules import Job
    from clawbus_common.runtime.service import Service
    from clawbus_runner.context.usage_breakdown import UsageBreakdown
    from clawbus_runner.mcp_client.probing import Probe
    from clawbus_runner.replay import Replay
    from clawbus_runner.sandbox.workbench.abilities import Abilities
    from clawbus_runner.skill_installer.granting import Terminal
    from clawbus_runner.skill_installer.hub import HubResult
    from clawbus_runner.skill_installer.installer import Installer
    from clawbus_runner.skill_installer.offers import Offer
    from clawbus_runner.skills.catalog import Skill
    from clawbus_runner.skills.needs import Needs

__all__ = [
    "CATALOGUE_DATES",
    "DEFAULT_MODEL",
    "FALLBACK_MODEL",
    "LARGEST_PROMPT_FILE",
    "OWN_PROVIDER",
    "OWN_VARIABLES",
    "PRICES_CHECKED",
    "PROMPT_FILES",
    "Cause",
    "Refusal",
    "Replay",
    "accept_offer",
    "container_answers",
    "describe_model",
    "download_local_model",
    "explain_last_turn",
    "folder_problem",
    "grant_offers",
    "granted_folder",
    "job_needs",
    "key_variable",
    "known_providers",
    "landlock_version",
    "load_serve",
    "local_profile",
    "make_workspace",
    "misspelling",
    "new_replay",
    "openclaw_transcript",
    "prepare_workspace",
    "probe_mcp_server",
    "read_file",
    "search_skills",
    "skill_installer",
    "skill_needs_under",
    "skill_offer",
    "skills_for",
    "through_openrouter",
    "try_keys",
    "ungranted",
    "why_no_route",
    "workbench_abilities",
    "workspace_problems",
]


def load_serve() -> Callable[["Service"], Awaitable[None]]:
    """Imports the service, and returns its `serve`. It is slow, so a gateway does it while its broker starts."""
    from clawbus_runner.service import serve

    return serve


def download_local_model(model_id: str) -> None:
    """Downloads a local model with a progress bar, unless it is there. Raises `ClawbusError`."""
    from clawbus_runner.local.download import download
    from clawbus_runner.local.errors import LocalModelError

    try:
        download(model_id, progress=True)
    except LocalModelError as error:
        raise ClawbusError(str(error)) from None


def workspace_problems(config: LiveConfig) -> tuple[list[str], list[str]]:
    """Returns the errors and the warnings about all agents' workspaces and skills."""
    from clawbus_runner.context import inspection

    return inspection.workspace_problems(config)


def landlock_version() -> int | None:
    """The version of the system's means of confining commands, or None if it has none."""
    from clawbus_runner.sandbox.confinement import readable_paths

    return readable_paths.landlock_version()


def workbench_abilities() -> "Abilities":
    """Tries out what confined commands get on this machine."""
    from clawbus_runner.sandbox.workbench.abilities import abilities

    return abilities()


async def probe_mcp_server(
    name: str, settings: McpServer, config: LiveConfig, seconds: float
) -> "Probe | None":
    """Starts an MCP server once, and counts its tools. None if it gives no answer in time."""
    from clawbus_runner.mcp_client import probing

    logging.getLogger(probing.__package__).setLevel(logging.ERROR)  # The result names the problem.
    return await probing.probe(name, settings, config, seconds)


def skills_for(config: LiveConfig, agent: Agent) -> "list[Skill]":
    """Lists every skill that is found for an agent, usable or not."""
    from clawbus_runner.skills import catalog

    return catalog.skills_for(config, agent)


def ungranted(skill: "Skill", config: LiveConfig, agent: Agent) -> str | None:
    """Says what a usable skill's commands need and have not been granted, if anything."""
    from clawbus_runner.skill_installer import needs

    return needs.ungranted(skill, config, agent)


def skill_offer(config: LiveConfig, agent: Agent, skill: "Skill") -> "Offer":
    """Returns all the grants that one skill's commands may need."""
    from clawbus_runner.skill_installer import offers

    return offers.skill_offer(config, agent, skill, in_full=True)


def grant_offers(config: LiveConfig, jobs: "Iterable[Job]") -> "Iterator[Offer]":
    """Yields an offer for each usable skill, and each of these jobs, that lacks a key or a host."""
    from clawbus_runner.skill_installer import offers

    return offers.offers_for(config, jobs)


def accept_offer(config: LiveConfig, offer: "Offer") -> None:
    """Adds an offer's grants to the config."""
    from clawbus_runner.skill_installer import offers

    offers.accept(config, offer)


def skill_needs_under(folder: Path, config: "Config", environment: Mapping[str, str]) -> "dict[str, Needs]":
    """Returns what each skill under a folder would need with this config, by its name."""
    from clawbus_runner.skills import catalog

    return catalog.needs_under(folder, config, environment)


def job_needs(text: str, workspace: Path, config: "Config", environment: Mapping[str, str]) -> "Needs":
    """Returns what the commands in a job's message need."""
    from clawbus_runner.skills import needs

    return needs.job_needs(text, workspace, config, environment)


def search_skills(config: LiveConfig, query: str, limit: int) -> "list[HubResult]":
    """Searches the configured skills hub."""
    from clawbus_runner.skill_installer.hub import Hub, hub_url

    return Hub(hub_url(config), config.environment).search(query, limit)


def skill_installer(config: LiveConfig, agent: Agent | None, terminal: "Terminal") -> "Installer":
    """Returns what installs, updates and removes one agent's skills, or else those of all agents."""
    from clawbus_runner.skill_installer.installer import Installer

    return Installer(config, agent, terminal)


def new_replay(key: str = "", *, forgotten: "Record | None" = None) -> "Replay":
    """Starts the replay of a session, from its beginning or from the event at which it was `forgotten`."""
    from clawbus_runner.replay import Replay

    return Replay.after_forgetting(forgotten) if forgotten else Replay(key=key)


async def explain_last_turn(records: AsyncIterable["Record"]) -> "UsageBreakdown":
    """Breaks the input tokens of a session's last turn down by the part of the prompt."""
    from clawbus_runner.context.usage_breakdown import UsageBreakdown

    turn = UsageBreakdown()
    async for record in records:
        turn.add(record)
    return turn


def openclaw_transcript(log: "Log", key: str) -> AsyncGenerator[str]:
    """Yields the lines of a session as OpenClaw's transcript."""
    from clawbus_runner.openclaw_export import lines

    return lines(log, key)
