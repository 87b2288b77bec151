"""What a call of `exec` asks for, and which grant it still lacks."""

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from clawbus_common.config.sections.exec import Mode
from clawbus_common.errors import ClawbusError
from clawbus_common.events.grants import Grant
from clawbus_runner.proxy.hosts import host_entry, host_problem, is_registry
from clawbus_runner.sandbox import grants
from clawbus_runner.sandbox.command_prefixes import prefix_for, uses_git_remote
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.environment import owner_environment
from clawbus_runner.sandbox.project_folders import folder_around, project_of
from clawbus_runner.sandbox.workbench.abilities import abilities
from clawbus_runner.skills.catalog import variables_for
from clawbus_runner.tools.builtin.home_words import owners_paths
from clawbus_runner.tools.tool import (
    Arguments,
    Permission,
    PlainSchema,
    Scope,
    ToolContext,
    ToolError,
)

LONGEST_COMMAND_BYTES = 100_000

VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Needs(Arguments):
    folders: list[str] = Field(default_factory=list)
    hosts: list[str] = Field(default_factory=list)
    network: bool = Field(default=False, description="All of it, with the LAN. Prefer hosts")
    env: list[str] = Field(default_factory=list, description="Variable names")
    git_credentials: bool = False
    unconfined: bool = Field(default=False, description="Last resort, for this command")


# Written out in place, since some providers refuse a schema with references.
NEEDS = {"type": "object", "properties": Needs.model_json_schema(schema_generator=PlainSchema)["properties"]}


class ExecArguments(Arguments):
    command: str
    workdir: str | None = None
    timeout: float | None = Field(
        default=None, validation_alias=AliasChoices("timeout", "timeoutSeconds"), description="Seconds"
    )
    background: bool | None = None
    pty: bool | None = Field(default=None, description="Run in a terminal")
    needs: Annotated[Needs | None, WithJsonSchema(NEEDS)] = None
    env: SkipJsonSchema[dict[VariableName, str] | None] = None
    yield_ms: SkipJsonSchema[float | None] = None
    elevated: SkipJsonSchema[bool | None] = None

    @property
    def text(self) -> str:
        """With `env` written out: variables change what a command does, so the owner must see them."""
        exports = (f"export {name}={shlex.quote(value)}; " for name, value in (self.env or {}).items())
        return "".join(exports) + self.command


def mode_of(scope: Scope) -> Mode:
    """Returns the agent's `tools.exec` mode."""
    return scope.agent.tools.exec.chosen_mode or scope.config.current.tools.exec.chosen_mode or "auto"


def asks_always(scope: Scope) -> bool:
    """Whether the owner wants to see each command that no grant covers."""
    return (scope.agent.tools.exec.ask or scope.config.current.tools.exec.ask) == "always"


def is_unconfined(scope: Scope) -> bool:
    """Whether commands and file tools may do anything, unasked."""
    return scope.audience.kind == "owner" and mode_of(scope) == "full" and not asks_always(scope)


def available(scope: Scope) -> bool:
    return scope.audience.kind == "owner" and mode_of(scope) != "deny"


def held_grants(arguments: ExecArguments, context: ToolContext) -> list[Grant]:
    """Returns the standing and the approved grants that cover a command."""
    standing = grants.standing_grants(context.config.current, context.config.home, context.agent)
    text, needs = arguments.text, arguments.needs or Needs()
    approved = list(context.grants)
    for index, grant in enumerate(context.grants):
        # A task's credentials go only where they are wanted, and with a prefix, whose protections then apply.
        if grant.git_credentials and not grant.prefix:
            approved[index] = grant.model_copy(update={"git_credentials": False})
            if needs.git_credentials or uses_git_remote(text):
                approved.append(Grant(prefix=text, git_credentials=True))
    # Without namespaces the host's network costs a command its workbench, so the proxy serves those that can use it.
    if abilities().network_leaves_workbench and not (
        needs.network or needs.git_credentials or uses_git_remote(text)
    ):
        approved = [each if each.prefix else each.model_copy(update={"network": False}) for each in approved]
    return grants.covering((*standing, *approved), text)


def real_path(path: str, context: ToolContext) -> Path:
    """Returns the folder that a call names. In `~` and /tmp that is the owner's, unless the agent has its own."""
    folders = context.folders
    meant, owners = folders.meaning(path), replace(folders, home=None, tmp=None).meaning(path)
    # An empty folder may be left from when the owner's was mounted there.
    _, subfolders, files = next(os.walk(meant), (None, [], []))
    is_own = subfolders or files or (os.path.lexists(meant) and not os.path.lexists(owners))
    return Path(os.path.realpath(meant if is_own or meant in (folders.home, folders.tmp) else owners))


def missing_grant(arguments: ExecArguments, context: ToolContext) -> Grant | None:
    """Returns the grant to ask for, if any. Raises `ToolError` where asking could not help."""
    live, text, needs = context.config, arguments.text, arguments.needs or Needs()
    if not available(context):
        raise ToolError("Commands are not available here.")
    if not arguments.command.strip() or "\0" in "".join([text, arguments.workdir or "", *needs.folders]):
        raise ToolError("The command is empty, or it or a path holds a NUL character.")
    if len(text.encode()) > LONGEST_COMMAND_BYTES:
        raise ToolError(
            f"The command is over {LONGEST_COMMAND_BYTES} bytes. Write it to a file and run that."
        )
    if unset := sorted(set(needs.env) - {*owner_environment(live), *variables_for(live, context.agent)}):
        if unset[0] in live.environment:
            raise ToolError(f"{unset[0]} opens Clawbus itself, and is never given to a command.")
        raise ToolError(f"{unset[0]} is not set. The owner can add it to {live.home.env_file}.")

    held = held_grants(arguments, context)
    if is_unconfined(context):
        return None
    is_lifted = bool(needs.unconfined or arguments.elevated)
    if is_lifted or mode_of(context) == "full" or readable_paths.landlock_version() is None:
        wanted = Grant(prefix=text.strip(" \t\n"), exact=is_lifted, env=tuple(needs.env), unconfined=True)
    else:
        hosts = _hosts(needs, context)
        # Where there is no proxy, a host is reached only with the whole network.
        is_filtered = bool(needs.hosts) and abilities().private_network
        wanted = Grant(
            prefix=prefix_for(text),
            network=needs.network or ((needs.git_credentials or bool(needs.hosts)) and not is_filtered),
            folders=_outside_folders(arguments, context, checked=not grants.combined(held).unconfined),
            hosts=hosts if is_filtered else (),
            env=tuple(needs.env),
            git_credentials=needs.git_credentials,
        )
    # A grant that names files is the file tools', and vouches for no command.
    is_covered = any(grant.prefix or not grant.files for grant in held) or not asks_always(context)
    return None if grants.satisfies(grants.combined(held), wanted) and is_covered else wanted


def _hosts(needs: Needs, context: ToolContext) -> tuple[str, ...]:
    """Returns the hosts that a command names beyond the package registries."""
    entries = dict.fromkeys(map(host_entry, needs.hosts))
    hosts = tuple(entry for entry in entries if not is_registry(entry, context.config))
    for host in () if needs.network else hosts:
        if problem := host_problem(host, context.config.current):
            raise ToolError(problem)
    return hosts


def _outside_folders(arguments: ExecArguments, context: ToolContext, *, checked: bool) -> tuple[str, ...]:
    """Returns the folders that a command names and lacks, each widened to the repository that it lies in."""
    folders = context.folders
    own = (*folders.roots("write"), *filter(None, (folders.home, folders.tmp)))
    asked = [real_path(folder, context) for folder in (arguments.needs or Needs()).folders]
    workdir = real_path(arguments.workdir or ".", context)
    is_reached = any(workdir.is_relative_to(root) for root in (*asked, *folders.roots("read")))
    if not is_reached and os.path.isdir(workdir):  # noqa: PTH112 - never raises
        asked.append(workdir)
    outside = [folder for folder in asked if not any(folder.is_relative_to(root) for root in own)]

    def problem_of(folder: Path) -> str | None:
        return grants.folder_problem(folder, context.config.current, context.config.home)

    if checked and (problem := next(filter(None, map(problem_of, outside)), None)):
        raise ToolError(problem)
    for path, is_made in owners_paths(arguments.command, folders) if checked else ():
        around = path if is_made else folder_around(path, lambda each: not problem_of(each))
        if around and not problem_of(around) and not any(map(around.is_relative_to, outside)):
            outside.append(around)
    held = grants.combined(held_grants(arguments, context))
    lacking = [folder for folder in outside if not grants.satisfies(held, Grant(folders=(str(folder),)))]
    projects = {folder: project_of(folder, lambda each: not problem_of(each)) for folder in lacking}
    return tuple(dict.fromkeys(str(projects.get(folder) or folder) for folder in outside))


def permission(arguments: ExecArguments, context: ToolContext) -> Permission | None:
    """Returns what to ask the owner before a command runs, or None if there is no need or no use."""
    try:
        grant = missing_grant(arguments, context)
    except ClawbusError:
        # Running the call gives the model the same error, without troubling the owner.
        return None
    if grant is None or mode_of(context) == "allowlist":
        return None
    place = f"  # in {real_path(arguments.workdir, context)}" if arguments.workdir else ""
    return Permission(arguments.text + place, grant, shared=not (grant.unconfined or asks_always(context)))
