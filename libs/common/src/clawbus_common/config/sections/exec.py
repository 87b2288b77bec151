"""`tools.exec`."""

from typing import Literal

from pydantic import Field, PositiveInt

from clawbus_common.config.sections.base import Section, Trimmed

Mode = Literal["deny", "allowlist", "ask", "auto", "full"]


class StandingGrant(Section):
    prefix: str = ""
    """The grant covers commands that start with this. Empty, it covers all."""
    network: bool = False
    """They may use the network."""
    folders: list[Trimmed] = Field(default_factory=list)
    """They may write in these folders."""
    env: list[Trimmed] = Field(default_factory=list)
    """They get these variables."""
    git_credentials: bool = False
    """They may use your git credentials."""
    unconfined: bool = False
    """They run with no confinement."""


class Exec(Section):
    mode: Mode | None = None
    """`auto` (if unset) and `ask`: confined, and asks for more.
    `allowlist`: never asks. `deny`: no commands. `full`: unconfined."""
    security: Literal["deny", "allowlist", "full"] | None = None
    """With `ask`, OpenClaw's older spelling of `mode`."""
    ask: Literal["off", "on-miss", "always"] | None = None
    """`always` asks for each command that no grant covers."""
    grants: list[StandingGrant] = Field(default_factory=list)
    """What commands may do without asking."""
    timeout_sec: PositiveInt | None = None
    """The time that a command may take. Unset, 600, or 3,600 in the background."""
    approval_seconds: PositiveInt | None = None
    """How long a command waits for approval. Unset, 1,800."""

    @property
    def chosen_mode(self) -> Mode | None:
        if self.mode is None and self.security == "allowlist" and self.ask != "off":
            return "ask"
        return self.mode or self.security
