"""Turns a command and its grants into a monitor's plan."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events.grants import Grant
from clawbus_common.home.command_folder import CommandFolder
from clawbus_common.home.files import Folders
from clawbus_runner.sandbox import environment
from clawbus_runner.sandbox.command_prefixes import is_only_git
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.git_access import git_setup
from clawbus_runner.sandbox.grants import combined, private_paths
from clawbus_runner.sandbox.plan import CommandPlan, GitAccess, SandboxPolicy
from clawbus_runner.skills.catalog import variables_for


@dataclass(frozen=True)
class CommandRequest:
    """A command that is allowed to run."""

    command: str
    workdir: Path
    seconds: float
    takes_input: bool
    grants: list[Grant]
    """Those that cover the command."""
    full: bool
    """The agent's mode lifts confinement."""


def make_plan(
    request: CommandRequest, command: CommandFolder, live: LiveConfig, agent: Agent, folders: Folders
) -> CommandPlan:
    """Works out a command's variables, its confinement and its access to git."""
    grant, owner_variables = combined(request.grants), environment.owner_environment(live)
    writable = [*folders.roots("write"), *map(Path, grant.folders)]
    programs = environment.search_path(owner_variables, writable)
    if not request.full:
        owner_variables["PATH"] = ":".join(map(str, programs))
    # What the owner granted to git alone must not pass to a program that the repository names.
    git_grant = combined([each for each in request.grants if each.prefix and is_only_git(request.command)])
    guarded = git_grant.network or git_grant.git_credentials or git_grant.env or git_grant.unconfined
    settings = list(git_setup.NO_PLANTED_PROGRAMS) if guarded and not request.full else []
    access = GitAccess(programs=None, stub=git_setup.new_stub(), owner_environment=None)

    policy = None
    if request.full or grant.unconfined:
        variables = environment.unconfined_environment(owner_variables, grant, with_keys=request.full)
    else:
        scratch = _scratch(
            command, git_setup.user_config(owner_variables, agent.name or agent.id, network=grant.network)
        )
        _mirror_home(scratch / "home", [*writable, *folders.roots("read")])
        variables = environment.confined_environment(owner_variables, grant, scratch) | {
            "PATH": owner_variables["PATH"]
        }
        readable = [*_system(live, programs, variables), *folders.roots("read")]
        if grant.git_credentials:
            helpers, ssh = git_setup.through_stub(access["stub"])
            settings, variables = settings + helpers, variables | ssh
            access["owner_environment"] = owner_variables
            readable += git_setup.STUB_NEEDS
        if git_grant.git_credentials or git_grant.env:
            access["programs"] = git_setup.own_programs(variables)
        elif sys.platform == "linux":
            readable.append(Path("/proc/self"))
        policy = SandboxPolicy(
            readable=list(map(str, readable)),
            writable=list(map(str, [*writable, scratch])),
            network=grant.network,
            landlock=readable_paths.landlock_version() or 0,
        )
    variables |= {n: v for n, v in variables_for(live, agent).items() if request.full or n in grant.env}
    return CommandPlan(
        folder=str(command.folder),
        argv=[
            shutil.which("bash", path=owner_variables.get("PATH")) or "/bin/sh",
            "-c",
            "--",
            request.command,
        ],
        workdir=str(request.workdir),
        environment=variables | git_setup.overriding(settings, variables),
        seconds=request.seconds,
        takes_input=request.takes_input,
        secrets=live.redactor.secrets,
        policy=policy,
        git=access,
    )


def _scratch(command: CommandFolder, git_config: str) -> Path:
    """Makes a new home for a command, so that none leaves settings for a later one that has more rights."""
    scratch = Path(tempfile.mkdtemp(prefix="clawbus-")).resolve()
    command.scratch.symlink_to(scratch)
    (scratch / "tmp").mkdir()
    (scratch / "home").mkdir()
    (scratch / "home" / ".gitconfig").write_text(git_config, encoding="utf-8")
    return scratch


def _mirror_home(private: Path, allowed: list[Path]) -> None:
    """Links allowed folders into the private home, so that ~/project still means the owner's ~/project."""
    users_home = Path.home().resolve()
    for folder in set(allowed):
        if users_home in folder.parents and set(allowed).isdisjoint(folder.parents):
            link = private / folder.relative_to(users_home)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(folder)


def _system(live: LiveConfig, programs: list[Path], variables: dict[str, str]) -> list[Path]:
    config = live.current
    certificates = [
        Path(os.path.realpath(value))
        for name, value in variables.items()
        if environment.CERTIFICATES.fullmatch(name) and value.startswith("/")
    ]
    private = [*private_paths(live.home), *(config.workspace(live.home, each) for each in config.agents.all)]
    return list(readable_paths.without([*readable_paths.system_paths(programs), *certificates], private))
