"""Turns a command and its grants into a monitor's plan."""

import hashlib
import shutil
import sys
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events.grants import Grant
from clawbus_common.home import durable
from clawbus_common.home.command_folder import CommandFolder
from clawbus_common.home.files import Folders
from clawbus_common.home.workbench import WorkbenchFolder
from clawbus_runner.proxy import commands as proxy
from clawbus_runner.proxy.paths import proxy_socket
from clawbus_runner.proxy.tickets import Task
from clawbus_runner.sandbox import environment
from clawbus_runner.sandbox.command_prefixes import is_only_git
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.confinement.brokering.policy import broker_policy
from clawbus_runner.sandbox.git_access import git_setup
from clawbus_runner.sandbox.grants import combined, output_folders, private_paths, standing_grants
from clawbus_runner.sandbox.plan import CommandPlan, GitAccess, SandboxPolicy
from clawbus_runner.sandbox.trust import HOME_PROGRAMS, Trust, trust_for
from clawbus_runner.sandbox.workbench import abilities
from clawbus_runner.sandbox.workbench.limits import machine_memory
from clawbus_runner.sandbox.workbench.protocol import Limits, Request
from clawbus_runner.skills.catalog import variables_for

MOST_PROCESSES = 4096
SYSTEM_KEPT_SECONDS = 10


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
    guarded = git_grant.network or git_grant.git_credentials or git_grant.env or git_grant.unconfined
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
        home, tmp = _own_folders(bench, command, trust)
        isolation = abilities.isolation(on_host_network=grant.network)
        git_config = _git_config(bench, owner_variables, agent, network=grant.network)
        programs = environment.with_venvs_last(programs)
        own_programs = [] if trust == "apart" else [home / folder for folder in HOME_PROGRAMS]
        path = [*own_programs, *programs] if trust == "open" else [*programs, *own_programs]
        variables = environment.confined_environment(
            owner_variables,
            grant,
            path=path,
            home=home,
            tmp=Path("/tmp") if isolation == "namespaces" else tmp,
        )
        variables["GIT_CONFIG_SYSTEM"] = str(git_config)
        variables |= proxy.prepare(live, agent, command, request.task, grant, home=home, direct=grant.network)
        broker = None
        if sys.platform == "linux" and isolation != "namespaces" and not grant.network:
            broker = broker_policy(
                live.home.root, agent.id, proxy_socket(live.home), on_host=isolation == "none"
            )
            for name in ("no_proxy", "NO_PROXY"):
                variables[name] = ",".join([variables[name], *broker["addresses"]])
        system, aliases = _system(live, programs)
        readable = [*system, git_config, *folders.roots("read")]
        if grant.git_credentials:
            helpers, ssh = git_setup.through_stub(plan["git"]["stub"])
            settings, variables = settings + helpers, variables | ssh
            readable += git_setup.STUB_NEEDS
        if git_grant.git_credentials or git_grant.env:
            plan["git"]["programs"] = git_setup.own_programs(variables)
        elif sys.platform == "linux":
            readable.append(Path("/proc/self" if isolation == "none" else "/proc"))
        # A command that is kept apart may still work on a repository in the lasting HOME, or in /tmp.
        lasting = [bench.home, bench.tmp, bench.own_tmp]
        plan["policy"] = SandboxPolicy(
            readable=list(map(str, readable)),
            writable=list(map(str, dict.fromkeys([*writable, home, tmp, *lasting]))),
            network=grant.network,
            landlock=readable_paths.landlock_version() or 0,
            isolation=isolation,
            tmp=str(tmp),
            aliases=aliases,
            shared=trust != "apart",
            most_processes=limits["processes"],
            broker=broker,
        )
        plan["links"] = _links(folders, home, [*writable, *folders.roots("read")])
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
        Request(kind="run", limits=limits, standing=(agent.id, _digest(repr(lasting_rights)))),
        owner_variables if plan["policy"] and grant.git_credentials else None,
        trust,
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


def _own_folders(bench: WorkbenchFolder, command: CommandFolder, trust: Trust) -> tuple[Path, Path]:
    """Makes a command's HOME and /tmp, which are new ones if it is kept apart."""
    bench.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    own = bench
    if trust == "apart":
        own = WorkbenchFolder(bench.scratch / command.id)
        command.scratch.symlink_to(own.folder)
    for folder in (bench.home, bench.own_tmp, own.home, own.own_tmp):
        folder.mkdir(parents=True, exist_ok=True)
    return own.home, own.own_tmp


def _git_config(
    bench: WorkbenchFolder, owner_variables: dict[str, str], agent: Agent, *, network: bool
) -> Path:
    text = git_setup.system_config(owner_variables, agent.name or agent.id, network=network)
    if not (file := bench.git_configs / _digest(text)).exists():
        file.parent.mkdir(exist_ok=True)
        durable.write(file, text)
    return file


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _links(folders: Folders, home: Path, allowed: list[Path]) -> dict[str, str]:
    """Returns the symlinks by which ~/project means the owner's, and projects/<name> what it means to file tools."""
    users_home = Path.home().resolve()
    links = {
        home / folder.relative_to(users_home): folder
        for folder in allowed
        if users_home in folder.parents and set(allowed).isdisjoint(folder.parents) and folder.exists()
    }
    links |= {
        folders.workspace / mount.name: mount.folder for mount in folders.mounts if mount.folder in allowed
    }
    return {
        str(link): str(folder) for link, folder in links.items() if link != folder and ".." not in link.parts
    }


def _system(live: LiveConfig, programs: list[Path]) -> tuple[list[Path], dict[str, str]]:
    """Returns what of the system a command may read, and the symlinks that lead there."""
    config, mirrors = live.current, proxy.readable(live)
    private = [*private_paths(live.home), *(config.workspace(live.home, each) for each in config.agents.all)]
    moment = int(time.monotonic() // SYSTEM_KEPT_SECONDS)
    return _find_system(tuple(programs), tuple(mirrors), tuple(private), moment)


@lru_cache(maxsize=8)
def _find_system(
    programs: tuple[Path, ...], mirrors: tuple[Path, ...], private: tuple[Path, ...], _moment: int
) -> tuple[list[Path], dict[str, str]]:
    found = readable_paths.without([*readable_paths.system_paths(programs), *mirrors], list(private))
    return list(found), readable_paths.aliases([*programs, Path(sys.executable)])
