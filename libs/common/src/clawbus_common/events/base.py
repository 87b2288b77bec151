"""The values that several events share."""

from operator import not_
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Audience(Frozen):
    """Who may see a session. It decides which files, memories and tools exist there."""

    kind: Literal["owner", "person", "group"]
    id: str = ""

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}" if self.id else self.kind


OWNER = Audience(kind="owner")


Trigger = Literal["job", "heartbeat", "hook", "rerun"]


class Origin(Frozen):
    """Why an event happened. Privacy, limits, cost and erasure all depend on it."""

    cause: str
    """The id of the user's message that set this work off."""
    trigger: Trigger | None = None
    """What set it off, where no person's message did."""
    audience: Audience | None = None
    """Unset only before the router has seen the message."""
    trace: str | None = None
    """A W3C `traceparent`."""

    @property
    def trace_id(self) -> str | None:
        return self.trace.split("-")[1] if self.trace else None


class Address(Frozen):
    """A chat, and the place in it that replies go to."""

    channel: str
    account: str = "default"
    chat: str
    thread: str | None = None
    group: bool = Field(default=False, exclude_if=not_)
    """Whether several people read the chat. Only its platform can tell, since ids are opaque."""


class Sender(Frozen):
    id: str
    name: str = ""


class Usage(Frozen):
    """The tokens that model calls used."""

    input_tokens: int = 0
    """Includes the cached ones."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: Self) -> "Usage":
        added = vars(other)
        return Usage(**{name: count + added[name] for name, count in vars(self).items()})
