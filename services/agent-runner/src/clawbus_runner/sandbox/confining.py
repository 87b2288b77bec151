"""Fills in the part of a plan that confines a command: its folders, its variables and its policy."""

import hashlib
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
from clawbus_runner.sandbox import environment, folder_links
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.confinement.brokering.policy import broker_policy
from clawbus_runner.sandbox.git_access import git_setup
from clawbus_runner.sandbox.grants import private_paths
from clawbus_runner.sandbox.plan import CommandPlan, SandboxPolicy
from clawbus_runner.sandbox.trust import HOME_PROGRAMS, Trust, hides_arguments
from clawbus_runner.sandbox.workbench import abilities

SYSTEM_KEPT_SECONDS = 10


@dataclass(frozen=True)
class Confining:
    """What one command is confined with."""

    live: LiveConfig
    agent: Agent
    folders: Folders
    command: CommandFolder
    task: Task
    grant: Grant
    trust: Trust
    owner_variables: dict[str, str]
    most_processes: int

    @property
    def _bench(self) -> WorkbenchFolder:
        return WorkbenchFolder.of(self.live.home, self.agent.id)

    def apply(self, plan: CommandPlan, *, only_git_runs: bool) -> None:
        """Sets a plan's policy, variables and links."""
        bench, own, grant = self._bench, self._make_folders(), self.grant
        is_hidden = hides_arguments(self.trust, grant)
        isolation = abilities.isolation(outside_container=grant.network or is_hidden)
        programs = environment.with_venvs_last(list(map(Path, self.owner_variables["PATH"].split(":"))))
        git_config = self._git_config()
        variables = environment.confined_environment(
            self.owner_variables,
            grant,
            path=self._path(programs),
            home=own.home,
            tmp=Path("/tmp") if isolation == "namespaces" and own == bench else own.own_tmp,
        )
        variables["GIT_CONFIG_SYSTEM"] = str(git_config)
        if self.trust == "git":
            variables |= git_setup.NO_USER_CONFIG
        variables |= proxy.prepare(
            self.live, self.agent, self.command, self.task, grant, home=own.home, direct=grant.network
        )
        broker, home = None, self.live.home
        if sys.platform == "linux" and isolation != "namespaces" and not grant.network:
            broker = broker_policy(home.root, self.agent.id, proxy_socket(home), on_host=isolation == "none")
            for name in ("no_proxy", "NO_PROXY"):
                variables[name] = ",".join([variables[name], *broker["addresses"]])

        system, aliases = self._system(programs)
        readable = [*system, git_config, *self.folders.roots("read")]
        readable += git_setup.STUB_NEEDS if grant.git_credentials else ()
        if only_git_runs:
            plan["git"]["programs"] = git_setup.own_programs(variables)
        elif sys.platform == "linux":
            readable.append(Path("/proc/self" if isolation == "none" or is_hidden else "/proc"))
        writable = [*self.folders.roots("write"), *map(Path, grant.folders)]
        own_folders = [own.home, own.own_tmp, bench.home, bench.tmp, bench.own_tmp]
        plan["environment"] = variables
        plan["links"] = self._links(own.home, [*writable, *self.folders.roots("read")])
        plan["lasting_home"] = None if own == bench else str(bench.home)
        plan["policy"] = SandboxPolicy(
            readable=list(map(str, readable)),
            writable=list(map(str, dict.fromkeys([*writable, *own_folders]))),
            network=grant.network,
            landlock=readable_paths.landlock_version() or 0,
            isolation=isolation,
            tmp=str(bench.own_tmp),
            aliases=aliases,
            shared=self.trust in ("open", "system first"),
            most_processes=self.most_processes,
            broker=broker,
        )

    def _make_folders(self) -> WorkbenchFolder:
        """Returns the folder of the command's HOME and TMPDIR, which is a new one if it is kept apart."""
        own = bench = self._bench
        bench.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A HOME holds logins, and people keep their Clawbus home in git.
        durable.create(bench.folder / ".gitignore", "*\n")
        if self.trust == "apart":
            own = WorkbenchFolder(bench.scratch / self.command.id)
            self.command.scratch.symlink_to(own.folder)
        for folder in {bench.home, bench.own_tmp, own.home, own.own_tmp}:
            folder.mkdir(parents=True, exist_ok=True)
        return own

    def _path(self, programs: list[Path]) -> list[Path]:
        own = [self._bench.home / folder for folder in HOME_PROGRAMS]
        return {"open": [*own, *programs], "system first": [*programs, *own]}.get(self.trust, programs)

    def _git_config(self) -> Path:
        name = self.agent.name or self.agent.id
        text = git_setup.system_config(self.owner_variables, name, network=self.grant.network)
        if not (file := self._bench.git_configs / digest(text)).exists():
            file.parent.mkdir(exist_ok=True)
            durable.write(file, text)
        return file

    def _links(self, home: Path, allowed: list[Path]) -> dict[str, str]:
        granted, mounts = (
            folder_links.to_granted(home, allowed),
            folder_links.to_mounts(self.folders, allowed),
        )
        folder_links.record(self._bench, self.command, [*granted, *mounts])
        work = folder_links.to_work(self._bench.home, home, granted) if self.trust == "apart" else {}
        return {str(link): str(target) for link, target in (granted | mounts | work).items()}

    def _system(self, programs: list[Path]) -> tuple[list[Path], dict[str, str]]:
        """Returns what of the system a command may read, and the symlinks that lead there."""
        config, home = self.live.current, self.live.home
        private = (*private_paths(home), *(config.workspace(home, each) for each in config.agents.all))
        moment = int(time.monotonic() // SYSTEM_KEPT_SECONDS)
        return _find_system(tuple(programs), tuple(proxy.readable(self.live)), private, moment)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@lru_cache(maxsize=8)
def _find_system(
    programs: tuple[Path, ...], mirrors: tuple[Path, ...], private: tuple[Path, ...], _moment: int
) -> tuple[list[Path], dict[str, str]]:
    found = readable_paths.without([*readable_paths.system_paths(programs), *mirrors], list(private))
    return list(found), readable_paths.aliases([*programs, Path(sys.executable)])
