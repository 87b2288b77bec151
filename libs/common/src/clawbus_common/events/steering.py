"""How people steer a session: commands, approvals, and messages in mid-turn."""

from datetime import datetime
from typing import Literal

from clawbus_common.events.base import Address, Frozen
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.grants import Grant
from clawbus_common.events.session import Thinking

Verdict = Literal["yes", "once", "task", "always", "deny"]
"""`yes` grants folders, files and hosts for the task, and all else once."""
Verbosity = Literal["off", "on", "full"]


class Preferences(Frozen):
    """What slash commands have chosen for one session."""

    model: str | None = None
    thinking: Thinking | None = None
    verbose: Verbosity | None = None


class CommandRequested(Frozen):
    type: Literal["command.requested"] = "command.requested"
    id: str
    message: str


class CommandAnswered(Frozen):
    """A slash command's answer and its effect, in one event so that a crash leaves both or neither."""

    type: Literal["command.answered"] = "command.answered"
    request: str
    text: str
    refused: bool = False
    preferences: Preferences | None = None
    effect: Literal["reset", "stop"] | None = None
    verdict: tuple[str, Verdict] | None = None
    """An approval's code, and the owner's answer to it."""
    passed_on_for: str | None = None
    """The task's cause, where the verdict is on another session's question and has been handed to it."""
    kills: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    """The subjects of other sessions whose text this holds."""


class ReplyRequested(Frozen):
    """Asks for a reply that does not end a turn to be put on `out.*`."""

    type: Literal["reply.requested"] = "reply.requested"
    id: str
    reply: ReplyReady


class TurnSteered(Frozen):
    """Queued messages join the running turn."""

    type: Literal["turn.steered"] = "turn.steered"
    messages: tuple[str, ...]


class ApprovalNeeded(Frozen):
    """A tool call has not run, and is requested again once the owner agrees."""

    type: Literal["approval.needed"] = "approval.needed"
    request: str
    code: str
    grant: Grant
    question: str
    expires: datetime
    ask_at: Address | None = None
    """Where the turn's own caller cannot be asked: the chat in which the task began, or else the owner's."""
    in_reply_to: tuple[str, ...] = ()
    """The message in that chat whose sender takes one answer, and gets the question as that answer."""
    shared: bool = False
    """Whether the task's other calls may use what is granted. If not, the grant keeps its prefix."""


class ApprovalFiled(Frozen):
    """Says on `control.approval.*` which session waits for a code, so that the owner can answer from any chat."""

    type: Literal["approval.filed"] = "approval.filed"
    session_key: str
    agent_id: str
    via: tuple[str, str] | None = None
    """The agent and session that the answer goes through, since whoever gives it waits for the task's result."""


TimerPurpose = Literal["approval", "deadline", "gather", "wait"]
"""What ends when a timer fires: an approval, the time for delegated work, or a wait for reports."""


class TimerSet(Frozen):
    """Asks for `timer.fired` at a given time."""

    type: Literal["timer.set"] = "timer.set"
    id: str
    purpose: TimerPurpose
    work: str | None = None
    """The delegated work that it is for. Unset for an approval."""
    due: datetime


class TimerFired(Frozen):
    type: Literal["timer.fired"] = "timer.fired"
    request: str
