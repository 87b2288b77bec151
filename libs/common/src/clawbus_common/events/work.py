"""Work that one session hands to another."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from clawbus_common.events.base import Frozen
from clawbus_common.events.messages import AgentMessage, DelegatedTask


class WorkBegan(Frozen):
    """Records a delegated task before it is posted, so that its report never finds the session unprepared."""

    type: Literal["work.began"] = "work.began"
    request: str
    """The tool call, or the step of a pipeline."""
    message: DelegatedTask
    label: str
    deadline: datetime
    wait_until: datetime | None = None
    """Until then the call stays open, to have the report as its result."""


class PostRequested(Frozen):
    """Asks for a message to be put into another session."""

    type: Literal["post.requested"] = "post.requested"
    id: str
    message: Annotated[AgentMessage, Field(discriminator="kind")]


class StepFinished(Frozen):
    """A pipeline takes the report of its current step."""

    type: Literal["step.finished"] = "step.finished"
    work: str


class HopsCounted(Frozen):
    """On `control.hops.*`: all the work that one user's message has caused so far."""

    type: Literal["hops.counted"] = "hops.counted"
    work: tuple[str, ...]
