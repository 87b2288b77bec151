"""What a call of `exec` asks for, and which grant it still lacks."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from clawbus_common.config.sections.exec import Mode
from clawbus_common.events.grants import Grant
from clawbus_runner.sandbox import grants
from clawbus_runner.sandbox.command_prefixes import prefix_for
from clawbus_runner.sandbox.confinement import readable_paths
from clawbus_runner.sandbox.environment import owner_environment
from clawbus_runner.skills.catalog import variables_for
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


def available(scope: Scope) -> bool:
    return scope.audience.kind == "owner" and mode_of(scope) != "deny"


def held_grants(arguments: ExecArguments, context: ToolContext) -> list[Grant]:
    """Returns the standing and the approved grants that cover a command."""
    standing = grants.standing_grants(context.config.current, context.config.home, context.agent)
    return grants.covering((*standing, *context.grants), arguments.text)


def real_path(path: str, context: ToolContext) -> Path:
    return Path(os.path.realpath(context.folders.meaning(path)))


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
    always = (context.agent.tools.exec.ask or live.current.tools.exec.ask) == "always"
    if mode_of(context) == "full" and not always:
        return None
    if arguments.elevated or mode_of(context) == "full" or readable_paths.landlock_version() is None:
        wanted = Grant(prefix=text.strip(" \t\n"), env=tuple(needs.env), unconfined=True)
    else:
        wanted = Grant(
            prefix=prefix_for(text),
            network=needs.network or needs.git_credentials,
            folders=_outside_folders(arguments, context, checked=not grants.combined(held).unconfined),
            hosts=tuple(needs.hosts),
            env=tuple(needs.env),
            git_credentials=needs.git_credentials,
        )
    return None if grants.satisfies(grants.combined(held), wanted) and (held or not always) else wanted


def _outside_folders(arguments: ExecArguments, context: ToolContext, *, checked: bool) -> tuple[str, ...]:
    own = (context.folders.workspace, *context.folders.writable)
    asked = [real_path(folder, context) for folder in (arguments.needs or Needs()).folders]
    workdir = real_path(arguments.workdir or ".", context)
    if not any(workdir.is_relative_to(root) for root in (*asked, *context.folders.readable)):
        asked.append(workdir)
    outside = [folder for folder in asked if not any(folder.is_relative_to(root) for root in own)]
    for folder in outside if checked else ():
        if problem := grants.folder_problem(folder, context.config.current, context.config.home):
            raise ToolError(problem)
    return tuple(dict.fromkeys(map(str, outside)))


def permission(arguments: ExecArguments, context: ToolContext) -> Permission | None:
    """Returns what to ask the owner before a command runs, or None if there is no need or no use."""
    try:
        grant = missing_grant(arguments, context)
    except ToolError:
        # Running the call gives the model the same error, without troubling the owner.
        return None
    if grant is None or mode_of(context) == "allowlist":
        return None
    place = f"  # in {real_path(arguments.workdir, context)}" if arguments.workdir else ""
    return Permission(arguments.text + place, grant)
