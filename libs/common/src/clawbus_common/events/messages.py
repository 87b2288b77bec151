"""The messages that enter a session, with one type for each meaning.

All are stored as `message.accepted`, and `kind` tells them apart.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from clawbus_common.events.base import Address, Frozen, Sender
from clawbus_common.events.channel import Attachment, BackgroundCommand, TurnOptions
from clawbus_common.events.forks import Original

QueueMode = Literal["steer", "followup", "collect", "interrupt"]
WorkKind = Literal["subagent", "colleague"]


class Delegation(Frozen):
    """Where a delegated task stands in the tree of work that a user's message caused."""

    kind: WorkKind
    depth: int
    root_chat: Address
    root_message: str
    pipelines: tuple[str, ...] = ()
    """The pipelines that the task is a part of."""
    fork: str | None = None
    """The key of the fork in which the work began, if it did."""


class PipelineStep(Frozen):
    agent_id: str
    prompt: str = ""
    most_returns: int | None = None
    """Set for a review: how often it may send the work back."""


class Pipeline(Frozen):
    """A fixed series of agents, each of which works on the result of the one before."""

    name: str
    steps: tuple[PipelineStep, ...]
    step_seconds: float


class MessageAccepted(Frozen):
    """What every message has. Only its subtypes are stored."""

    type: Literal["message.accepted"] = "message.accepted"
    id: str
    session_key: str
    agent_id: str
    reply_to: Address
    sender: Sender
    heading: str
    """Stands before the text in the prompt: the local time and, in a group, the speaker."""
    text: str
    borrowed: tuple[str, ...] = ()
    """The subjects of other sessions whose text this holds."""


class Aside(MessageAccepted):
    """Context that asks for no answer, and joins the history with the next turn.

    It is what a schedule sent to the chat, or what was said in a group without addressing the agent.
    """

    kind: Literal["aside"] = "aside"


class WorkReport(MessageAccepted):
    """The result of a task that this session delegated."""

    kind: Literal["report"] = "report"
    work: str
    failed: bool
    files: tuple[str, ...] = ()
    """The files that came with it, by the paths at which this session opens them."""
    are_named: bool = False
    """The other agent chose those files. Otherwise they are all that it plainly made."""
    commands: tuple[BackgroundCommand, ...] = ()
    """What the work left running. Their ends wake this session, since the other has nobody to answer any more."""


class InputMessage(MessageAccepted):
    """What the messages have that wait in the session's queue for an answer. Only its subtypes are stored."""

    attachments: tuple[Attachment, ...] = ()
    options: TurnOptions = TurnOptions()
    from_owner: bool = False
    language: str = "en"
    """The language of what Clawbus itself says in reply."""
    command: str | None = None
    """The slash command that `text` begins with."""
    pipeline: Pipeline | None = None
    """When set, this pipeline answers, and the agent's model is not asked."""
    queue_mode: QueueMode | None = None
    """Unset for a caller who waits for one answer, and so needs a turn of their own."""
    reset_before: datetime | None = None
    """The session's history is cleared first if nobody has written to it since this time."""


class UserMessage(InputMessage):
    """What a person wrote, or a program that they run."""

    kind: Literal["user"] = "user"


class Cancellation(InputMessage):
    """A `/stop` that ends only the work that one message asked for."""

    kind: Literal["cancellation"] = "cancellation"
    cancels: str
    """The id of that message."""


class DelegatedTask(InputMessage):
    """A task from another agent, whose session gets the answer as a `WorkReport`."""

    kind: Literal["delegated"] = "delegated"
    delegation: Delegation
    parent: str | None = None
    """The key of the session that this one is a sub-agent of. A colleague has none."""
    files: tuple[str, ...] = ()
    """The files that came with it, by the paths at which this session opens them."""


class ScheduledTask(InputMessage):
    """What a job, a heartbeat or a hook asks of the agent. `options.occasion` says which."""

    kind: Literal["scheduled"] = "scheduled"
    parent: str | None = None
    """For an isolated job: the key of the session in which it was asked for."""
    on_behalf_of: str | None = None
    """The person who asked for the job, as `<channel>:<id>`."""


class RerunMessage(InputMessage):
    """A recorded message that is run again. Its turn runs no tool, writes no file and delivers no reply."""

    kind: Literal["rerun"] = "rerun"
    original: Original


class CommandExit(InputMessage):
    """Says that a background command has ended. It is the result of `exit.awaited`, and waits for an idle session."""

    kind: Literal["exit"] = "exit"
    request: str
    asked_at: datetime
    """The time of the message that led to the command."""
    on_behalf_of: str | None = None
    """The person who wrote that message in a chat, as `<channel>:<id>`."""


AnyInput = UserMessage | Cancellation | DelegatedTask | ScheduledTask | RerunMessage | CommandExit
AnyMessage = AnyInput | Aside | WorkReport
AgentMessage = DelegatedTask | WorkReport | Cancellation
"""What one session posts to another."""

TaggedMessage = Annotated[AnyMessage, Field(discriminator="kind")]


def delegation_of(message: MessageAccepted) -> Delegation | None:
    return message.delegation if isinstance(message, DelegatedTask) else None


def parent_of(message: MessageAccepted) -> str | None:
    """Returns the key of the session that the message's session belongs to, and is erased with."""
    return message.parent if isinstance(message, DelegatedTask | ScheduledTask) else None


def attachments_of(message: MessageAccepted) -> tuple[Attachment, ...]:
    return message.attachments if isinstance(message, InputMessage) else ()


def as_input(message: MessageAccepted) -> InputMessage:
    """Returns the message itself if it asks for an answer, and else a user's message with the same words."""
    if isinstance(message, InputMessage):
        return message
    return UserMessage(**message.model_dump(include=set(MessageAccepted.model_fields)))
