"""Turns a command and its grants into a keeper's plan."""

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
from clawbus_runner.sandbox.plan import GitAccess, Plan, Walls
from clawbus_runner.skills.catalog import variables_for


@dataclass(frozen=True)
class Order:
    command: str
    workdir: Path
    seconds: float
    takes_input: bool
    grants: list[Grant]
    """Those that cover the command."""
    full: bool
    """The agent's mode lifts confinement."""


def make_plan(order: Order, job: CommandFolder, live: LiveConfig, agent: Agent, folders: Folders) -> Plan:
    grant, owners = combined(order.grants), environment.owner_environment(live)
    writable = [*folders.roots("write"), *map(Path, grant.folders)]
    programs = environment.search_path(owners, writable)
    if not order.full:
        owners["PATH"] = ":".join(map(str, programs))
    # What the owner lent to git alone must not pass to a program that the repository names.
    lent = combined([each for each in order.grants if each.prefix and is_only_git(order.command)])
    guarded = lent.network or lent.git_credentials or lent.env or lent.unconfined
    settings = list(git_setup.NO_PLANTED_PROGRAMS) if guarded and not order.full else []
    access = GitAccess(programs=None, stub=git_setup.new_stub(), owner_environment=None)

    walls = None
    if order.full or grant.unconfined:
        variables = environment.unconfined_environment(owners, grant, with_keys=order.full)
    else:
        scratch = _scratch(job, git_setup.user_config(owners, agent.name or agent.id, network=grant.network))
        _mirror_home(scratch / "home", [*writable, *folders.roots("read")])
        variables = environment.confined_environment(owners, grant, scratch) | {"PATH": owners["PATH"]}
        readable = [*_system(live, programs, variables), *folders.roots("read")]
        if grant.git_credentials:
            helpers, ssh = git_setup.through_stub(access["stub"])
            settings, variables = settings + helpers, variables | ssh
            access["owner_environment"] = owners
            readable += git_setup.STUB_NEEDS
        if lent.git_credentials or lent.env:
            access["programs"] = git_setup.own_programs(variables)
        elif sys.platform == "linux":
            readable.append(Path("/proc/self"))
        walls = Walls(
            readable=list(map(str, readable)),
            writable=list(map(str, [*writable, scratch])),
            network=grant.network,
            landlock=readable_paths.landlock_version() or 0,
        )
    variables |= {n: v for n, v in variables_for(live, agent).items() if order.full or n in grant.env}
    return Plan(
        job=str(job.folder),
        argv=[shutil.which("bash", path=owners.get("PATH")) or "/bin/sh", "-c", "--", order.command],
        workdir=str(order.workdir),
        environment=variables | git_setup.overriding(settings, variables),
        seconds=order.seconds,
        takes_input=order.takes_input,
        secrets=live.redactor.secrets,
        walls=walls,
        git=access,
    )


def _scratch(job: CommandFolder, git_config: str) -> Path:
    """A new home for each command, so that none leaves settings for a later one that has more rights."""
    scratch = Path(tempfile.mkdtemp(prefix="clawbus-")).resolve()
    job.scratch.symlink_to(scratch)
    (scratch / "tmp").mkdir()
    (scratch / "home").mkdir()
    (scratch / "home" / ".gitconfig").write_text(git_config, encoding="utf-8")
    return scratch


def _mirror_home(private: Path, allowed: list[Path]) -> None:
    """So that ~/project means the owner's ~/project where that is allowed."""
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
