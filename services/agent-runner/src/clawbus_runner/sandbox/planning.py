"""Turns a command and its grants into a monitor's plan."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events.grants import Grant
from clawbus_common.home.command_folder import CommandFolder
from clawbus_common.home.files import Folders
from clawbus_common.home.workbench import WorkbenchFolder
from clawbus_runner.proxy.tickets import Task
from clawbus_runner.sandbox import environment
from clawbus_runner.sandbox.command_prefixes import is_only_git
from clawbus_runner.sandbox.confining import Confining, digest
from clawbus_runner.sandbox.git_access import git_setup
from clawbus_runner.sandbox.grants import combined, output_folders, standing_grants
from clawbus_runner.sandbox.plan import CommandPlan, GitAccess
from clawbus_runner.sandbox.trust import Trust, hides_arguments, trust_for
from clawbus_runner.sandbox.workbench.limits import machine_memory
from clawbus_runner.sandbox.workbench.protocol import Limits, Request
from clawbus_runner.skills.catalog import variables_for

MOST_PROCESSES = 4096


@dataclass(frozen=True)
class CommandRequest:
    """A command that is allowed to run."""

    command: str
    workdir: Path
    seconds: float
    takes_input: bool
    terminal: bool
    grants: list[Grant]
    """Those that cover the command."""
    full: bool
    """The agent's mode lifts confinement."""
    task: Task


@dataclass(frozen=True)
class Launch:
    """A monitor's plan, with what the runner needs to start it."""

    plan: CommandPlan
    agent_id: str
    request: Request
    """For the workbench's holder."""
    git_environment: dict[str, str] | None
    """If set, git's credentials are looked up, and ssh is run, in it."""
    trust: Trust
    is_hidden: bool
    """It runs under a second holder, whose processes the agent's other commands cannot see."""


def make_launch(
    request: CommandRequest, command: CommandFolder, live: LiveConfig, agent: Agent, folders: Folders
) -> Launch:
    """Works out a command's variables, its confinement and its access to git."""
    grant, owner_variables = combined(request.grants), environment.owner_environment(live)
    standing, bench = standing_grants(live.current, live.home, agent), WorkbenchFolder.of(live.home, agent.id)
    writable = [*folders.roots("write"), *map(Path, grant.folders)]
    programs = environment.search_path(owner_variables, [*writable, bench.folder])
    if not request.full:
        owner_variables["PATH"] = ":".join(map(str, programs))
    # What the owner granted to git alone must not pass to a program that the repository names.
    git_grant = combined([each for each in request.grants if each.prefix and is_only_git(request.command)])
    holds_secrets = bool(git_grant.git_credentials or git_grant.env)
    guarded = holds_secrets or git_grant.network or git_grant.hosts or git_grant.unconfined
    settings = list(git_setup.NO_PLANTED_PROGRAMS) if guarded and not request.full else []
    secrets, limits = live.redactor.secrets, _limits(live, agent)
    shell = shutil.which("bash", path=owner_variables.get("PATH")) or "/bin/sh"
    plan = CommandPlan(
        folder=str(command.folder),
        argv=[shell, "-c", "--", request.command],
        workdir=str(request.workdir),
        environment={},
        seconds=request.seconds,
        takes_input=request.takes_input,
        terminal=request.terminal,
        daemons="end",
        links={},
        lasting_home=None,
        # A terminal rewrites the ends of lines.
        secrets=[*(each.replace("\n", "\r\n") for each in secrets if "\n" in each), *secrets],
        policy=None,
        git=GitAccess(programs=None, stub=git_setup.new_stub()),
    )
    trust: Trust = "open"
    if request.full or grant.unconfined:
        variables = environment.unconfined_environment(owner_variables, grant, with_keys=request.full)
    else:
        trust = trust_for(
            request.command,
            request.grants,
            standing,
            system_path=owner_variables["PATH"],
            home=bench.home,
            workdir=request.workdir,
            writable=[*writable, bench.home, bench.tmp, bench.own_tmp],
        )
        confining = Confining(
            live, agent, folders, command, request.task, grant, trust, owner_variables, limits["processes"]
        )
        confining.apply(plan, only_git_runs=holds_secrets)
        variables = plan["environment"]
        if grant.git_credentials:
            helpers, ssh = git_setup.through_stub(plan["git"]["stub"])
            settings, variables = settings + helpers, variables | ssh
        if sys.platform == "linux" and trust == "open":
            plan["daemons"] = "task" if _has_task_rights(request, standing, live) else "stay"
    variables |= environment.TERMINAL if request.terminal else {}
    variables |= {n: v for n, v in variables_for(live, agent).items() if request.full or n in grant.env}
    plan["environment"] = variables | git_setup.overriding(settings, variables)
    lasting_rights = (
        [each for each in standing if not each.prefix],
        folders.mounts,
        live.current.terminals.output_dirs,
    )
    return Launch(
        plan,
        agent.id,
        Request(kind="run", limits=limits, standing=(agent.id, digest(repr(lasting_rights)))),
        owner_variables if plan["policy"] and grant.git_credentials else None,
        trust,
        hides_arguments(trust, grant),
    )


def _limits(live: LiveConfig, agent: Agent) -> Limits:
    own, common = agent.tools.exec, live.current.tools.exec
    megabytes = own.memory_mb or common.memory_mb
    return Limits(
        memory=megabytes << 20 if megabytes else machine_memory() // 2,
        processes=own.max_processes or common.max_processes or MOST_PROCESSES,
    )


def _has_task_rights(request: CommandRequest, standing: tuple[Grant, ...], live: LiveConfig) -> bool:
    """Says whether a command has more than any command of its agent would. Hosts lapse in the proxy."""
    desktops = set(map(str, output_folders(live.current, live.home)))
    approved = combined([grant for grant in request.grants if grant not in standing])
    return bool(
        approved.network or approved.env or approved.git_credentials or set(approved.folders) - desktops
    )
