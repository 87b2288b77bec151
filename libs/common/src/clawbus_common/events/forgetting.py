"""How a session is erased. None of these holds text or a session's key, so they can stay."""

from datetime import datetime
from typing import Literal

from clawbus_common.events.base import Frozen, Origin, Usage


class ForgetRequested(Frozen):
    """On `control.forget`, as are the plan and the end. They name this event's sequence as `request`."""

    type: Literal["forget.requested"] = "forget.requested"
    session: str
    idle: bool = False
    """It goes only for its age, so its jobs stay, as do the summaries in other sessions that drew on it."""


class Cost(Frozen):
    """What is left of an erased model call."""

    seq: int
    time: datetime
    origin: Origin
    agent_id: str
    model: str
    usage: Usage


class ForgetPlanned(Frozen):
    """Written before anything is deleted, since afterwards the log no longer says what belonged together."""

    type: Literal["forget.planned"] = "forget.planned"
    request: int
    sessions: tuple[str, ...]
    events: dict[str, tuple[int, ...]]
    """The sequences to delete, by subject."""
    blobs: tuple[str, ...]
    costs: tuple[Cost, ...]
    kept: tuple[str, ...] = ()
    """The blobs that stay, though they borrowed from these sessions."""


class ForgetFinished(Frozen):
    type: Literal["forget.finished"] = "forget.finished"
    request: int


class SessionForgotten(Frozen):
    """Whatever stands before this in its session is erased, or about to be. A new session starts here."""

    type: Literal["session.forgotten"] = "session.forgotten"
    request: int


class QuotesErased(Frozen):
    """Text that this session borrowed is gone, so whoever has folded its events must read them again."""

    type: Literal["loans.erased"] = "loans.erased"
    lenders: tuple[str, ...]


class Erased(Frozen):
    """Follows events that are deleted, so that their subject keeps a newest one."""

    type: Literal["erased"] = "erased"


class MessagesForgotten(Frozen):
    """On `control.forgotten.*`: the ids of a chat's latest erased messages, which it may deliver again."""

    type: Literal["messages.forgotten"] = "messages.forgotten"
    ids: tuple[str, ...]


ForgettingEvent = (
    ForgetRequested
    | ForgetPlanned
    | ForgetFinished
    | SessionForgotten
    | QuotesErased
    | Erased
    | MessagesForgotten
)
