"""Sessions that go on from a point in another one."""

from typing import Literal

from clawbus_common.events.base import Frozen

RERUN_CHANNEL = "rerun"


class Rerun(Frozen):
    """How a fork runs its parent's turns again."""

    model: str | None = None
    """When unset, each turn has the models that it had."""
    todays_workspace: bool = False
    results: dict[str, tuple[int, ...]] = {}  # noqa: RUF012 - pydantic copies defaults
    """The sequences of the recorded tool results, by the digest of their call."""


class Original(Frozen):
    """Where the turn that a message runs again stands in the log."""

    message: int
    started: int
    ended: int
    context: tuple[int, ...]
    """Its settings, prompts and notes."""


class SessionForked(Frozen):
    """A fork's first event. It points to the parent's events, since copies would be performed again."""

    type: Literal["session.forked"] = "session.forked"
    session_key: str
    agent_id: str
    parent: str
    """The parent's key."""
    at: int
    """The last event that the fork inherits. A rerun inherits none, and has 0."""
    rerun: Rerun | None = None
