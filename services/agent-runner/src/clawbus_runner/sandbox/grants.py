"""Which grants hold for a command, and how a grant is shown and saved."""

import logging
import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from clawbus_common.config.editing import literal
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.exec import StandingGrant
from clawbus_common.events.grants import Grant
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr
from clawbus_runner.sandbox.command_prefixes import covers, words
from clawbus_runner.sandbox.pipelines import covers_pipeline
from clawbus_runner.sandbox.project_folders import is_broad
from clawbus_runner.sandbox.workbench.abilities import is_unmounted

logger = logging.getLogger(__name__)


def describe_access(grant: Grant) -> str:
    """Says in plain words, for the owner, what a grant opens."""
    parts = [
        *([tr("no confinement, so everything that your account can do")] if grant.unconfined else []),
        *([tr("the network")] if grant.network else []),
        *([tr("your git credentials for any server")] if grant.git_credentials else []),
        *(tr("reading and writing {folder}", folder=folder) for folder in grant.folders),
        *(tr("reading and writing {folder}", folder=file) for file in grant.files),
        *(tr("the host {name}", name=name) for name in grant.hosts),
        *(tr("the variable {name}", name=name) for name in grant.env),
    ]
    return _visible(", ".join(parts) or tr("running confined"))


def describe(grant: Grant) -> str:
    """Says in one plain line what a grant opens, and for which commands."""
    access = describe_access(grant)
    if not grant.prefix:
        line = tr("{access}, for any command", access=access)
    elif grant.exact or words(grant.prefix) is None:
        line = tr("{access}, for exactly this command", access=access)
    else:
        line = tr("{access}, for commands that start with `{prefix}`", access=access, prefix=grant.prefix)
    return _visible(line)


def _visible(line: str) -> str:
    """Escapes what could hide or reorder text, since the agent chose these words."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def as_config(grant: Grant) -> dict[str, Any]:
    """Returns a grant as `tools.exec.grants` spells it, where a `${NAME}` of the command must stay text."""
    fields = grant.model_dump(mode="json", exclude_defaults=True)
    return {StandingGrant.model_fields[name].alias or name: literal(value) for name, value in fields.items()}


def standing_grants(config: Config, home: Home, agent: Agent) -> tuple[Grant, ...]:
    """Returns the config's grants for an agent, with real paths and without folders that cannot be granted."""

    def usable(written: str) -> Iterable[str]:
        folder = granted_folder(written, home)
        if problem := folder_problem(folder, config, home):
            logger.warning("Leaving a folder out of tools.exec.grants. %s", problem)
        else:
            yield str(folder)

    return tuple(
        Grant(
            **grant.model_dump(exclude={"folders", "files"}),
            folders=tuple(folder for written in grant.folders for folder in usable(written)),
            files=tuple(file for written in grant.files for file in usable(written)),
        )
        for grant in (*config.tools.exec.grants, *agent.tools.exec.grants)
    )


def output_folders(config: Config, home: Home) -> list[Path]:
    """Returns the folders of `terminals.outputDirs` that the owner's turns may write to, such as the desktop.

    One such as /tmp or ~ takes deliveries too, but holds too much else to be opened without a grant.
    """
    folders = (granted_folder(written, home) for written in config.terminals.output_dirs)
    return [folder for folder in folders if not (is_broad(folder) or folder_problem(folder, config, home))]


def granted_folder(written: str, home: Home) -> Path:
    """Returns the folder that a path in a standing grant means."""
    return _anchored(home.root / os.path.expanduser(written))  # noqa: PTH111 - never raises


def _anchored(path: Path) -> Path:
    """Follows only the symlinks that no command can have planted: those right in / or the user's home."""
    real = Path("/")
    for part in Path(os.path.normpath(path)).parts[1:]:
        trusted = real in (Path("/"), Path.home().resolve())
        real = Path(os.path.realpath(real / part)) if trusted else real / part
    return real


def private_paths(home: Home) -> list[Path]:
    """Returns the home, and those of its parts that are symlinks to somewhere else."""
    parts = (home.root, home.config_file, home.env_file, home.log, home.projections, home.run)
    return list(dict.fromkeys(part.resolve() for part in parts))


def folder_problem(folder: Path, config: Config, home: Home) -> str | None:
    """Returns why no grant can open this folder, or None if one can."""
    if (real := Path(os.path.realpath(folder))) != folder:
        return tr(
            "{folder} is reached through a symlink. Name {real} if that is meant.", folder=folder, real=real
        )
    private = private_paths(home)
    if any(path.is_relative_to(folder) for path in private):
        return tr(
            "{folder} holds Clawbus's keys or log, which no grant opens. Name a folder inside it.",
            folder=folder,
        )
    in_workspace = any(folder.is_relative_to(config.workspace(home, agent)) for agent in config.agents.all)
    if not in_workspace and any(folder.is_relative_to(path) for path in private):
        return tr("{folder} is part of the Clawbus home, where a grant opens only workspaces.", folder=folder)
    if is_unmounted(folder):
        return tr(
            "{folder} is not mounted in the containers. To mount a folder as ~/code or ~/Documents, the owner sets "
            "CLAWBUS_CODE or CLAWBUS_DOCUMENTS in Compose's .env, and runs `docker compose up -d`.",
            folder=folder,
        )
    return None


def covering(grants: Iterable[Grant], command: str) -> list[Grant]:
    """Returns the grants whose prefix covers a command."""
    return [
        grant
        for grant in grants
        if covers(grant.prefix, command, exact=grant.exact) or covers_pipeline(grant, command)
    ]


def combined(grants: list[Grant]) -> Grant:
    """Returns one grant that allows all that these do."""
    return Grant(
        network=any(grant.network for grant in grants),
        folders=tuple(dict.fromkeys(folder for grant in grants for folder in grant.folders)),
        files=tuple(dict.fromkeys(file for grant in grants for file in grant.files)),
        hosts=tuple(dict.fromkeys(host for grant in grants for host in grant.hosts)),
        env=tuple(dict.fromkeys(name for grant in grants for name in grant.env)),
        git_credentials=any(grant.git_credentials for grant in grants),
        unconfined=any(grant.unconfined for grant in grants),
    )


def _reaches(held: Iterable[str], host: str) -> bool:
    """Whether these entries cover a host, which may have a port or a wildcard of its own."""
    name = host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host
    return any(each == entry or fnmatchcase(each, entry.lower()) for entry in held for each in (host, name))


def satisfies(held: Grant, wanted: Grant) -> bool:
    """Says whether the grant that is held allows all that is wanted."""
    if not set(wanted.env) <= set(held.env):
        return False
    return held.unconfined or (
        not wanted.unconfined
        and held.network >= wanted.network
        and (held.network or all(_reaches(held.hosts, host) for host in wanted.hosts))
        and held.git_credentials >= wanted.git_credentials
        and all(any(Path(folder).is_relative_to(root) for root in held.folders) for folder in wanted.folders)
    )
