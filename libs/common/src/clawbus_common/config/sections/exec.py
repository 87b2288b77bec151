"""The `tools.exec` section: how shell commands are confined, and what they are granted."""

from typing import Literal

from pydantic import Field, PositiveInt

from clawbus_common.config.sections.base import Section, Trimmed

Mode = Literal["deny", "allowlist", "ask", "auto", "full"]


class StandingGrant(Section):
    prefix: str = ""
    """The grant covers commands that start with these words. An empty prefix covers all, and the file tools."""
    exact: bool = False
    """The prefix is the whole command, and nothing may follow it."""
    network: bool = False
    """These commands may use the network."""
    folders: list[Trimmed] = Field(default_factory=list)
    """These commands may write in these folders."""
    files: list[Trimmed] = Field(default_factory=list)
    """The file tools may read and write these single files."""
    hosts: list[Trimmed] = Field(default_factory=list)
    """These commands may reach these hosts, such as `api.github.com` or `*.example.org`."""
    env: list[Trimmed] = Field(default_factory=list)
    """These commands get these environment variables."""
    git_credentials: bool = False
    """These commands may use your git credentials."""
    unconfined: bool = False
    """These commands run with no confinement."""


class Exec(Section):
    mode: Mode | None = None
    """How commands run. With `auto` (the default) or `ask` they are confined, and ask you when they need more. With
    `allowlist` they are confined and never ask. `deny` allows no commands, and `full` runs them unconfined."""
    security: Literal["deny", "allowlist", "full"] | None = None
    """OpenClaw's older spelling of `mode`, together with `ask`."""
    ask: Literal["off", "on-miss", "always"] | None = None
    """`always` asks for each command that no grant covers."""
    grants: list[StandingGrant] = Field(default_factory=list)
    """What commands may do without asking."""
    timeout_sec: PositiveInt | None = None
    """The seconds that a command may take. The default is 600, or 3,600 in the background."""
    memory_mb: PositiveInt | None = None
    """The memory that an agent's commands may take together, in MiB. The default is half of the machine's."""
    max_processes: PositiveInt | None = None
    """The processes and threads that an agent's commands may have together. The default is 4,096."""
    notify_on_exit: bool | None = None
    """The end of a background command wakes the agent. The default is `true`."""
    notify_on_exit_empty_success: bool | None = None
    """So does a success that printed nothing. The default is `true` in chats, and else `false`."""
    approval_seconds: PositiveInt | None = None
    """The seconds that a command waits for approval. The default is 1,800."""

    @property
    def chosen_mode(self) -> Mode | None:
        if self.mode is None and self.security == "allowlist" and self.ask != "off":
            return "ask"
        return self.mode or self.security
