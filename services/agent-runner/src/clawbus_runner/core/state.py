"""What a session's events add up to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from clawbus_common.events.base import Audience, Origin, Usage
from clawbus_common.events.channel import Failure, ReplyReady
from clawbus_common.events.forks import Rerun
from clawbus_common.events.grants import Grant
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.request_format import Source, hash_of
from clawbus_common.events.session import (
    MessageAccepted,
    ModelFailed,
    ModelRequested,
    ModelResponded,
    PromptChanged,
    PromptSize,
    Referenced,
    Settings,
    ToolFinished,
)
from clawbus_common.events.steering import ApprovalNeeded, Preferences, Verdict
from clawbus_common.events.unions import Request
from clawbus_common.events.work import WorkBegan

Said = MessageAccepted | ModelResponded | ToolFinished | NoteAdded | Compacted
NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Entry:
    """One message of the history."""

    seq: int
    turn: int
    event: Said
    tokens: int
    author: str | None
    """The model that wrote it."""
    spoken: bool
    """A message or an answer, and no step on the way to one."""
    pictured: bool
    pruned: str | None = None
    """What the model sees in the place of the event's text and pictures."""
    borrowed: bool = False
    """Set on a summary that may repeat another session's text."""
    imported: bool = False

    # Each request needs these again. They follow from `seq` and `event`, which every copy shares.

    @cached_property
    def reference(self) -> Referenced:
        return Referenced(seq=self.seq)

    @cached_property
    def hash(self) -> bytes:
        return hash_of(self.event)


@dataclass(frozen=True)
class Waiting:
    """A user's message that has no answer yet."""

    seq: int
    time: datetime
    message: MessageAccepted
    origin: Origin


@dataclass(frozen=True)
class Pending:
    """A request that has no result yet."""

    seq: int
    request: Request
    origin: Origin
    tries: int = 1
    started_on: int | None = None
    """The delivery on which a tool with side effects was started."""


@dataclass(frozen=True)
class Approval:
    seq: int
    needed: ApprovalNeeded
    verdict: Verdict | Literal["expired"] | None = None

    @property
    def timer_id(self) -> str:
        return f"{self.needed.request}.expiry"


@dataclass(frozen=True)
class Compacting:
    """How far a turn has come in making room."""

    flushing: bool = False
    flush_steps: int = 0
    flushed: bool = False
    summary: tuple[ModelRequested, ModelResponded] | None = None
    """One that came back and has not been judged yet."""
    failures: int = 0
    rounds: int = 0
    overflows: int = 0
    room: int | None = None
    """What is left of the room after a provider called a request too long."""


@dataclass(frozen=True)
class Work:
    """What another session does for this one, until a turn has taken its report."""

    began: WorkBegan
    task: str
    caller: Waiting
    report: Waiting | None = None
    given_up: str | None = None
    gathered: bool = False
    waited_out: bool = False
    unsaid: tuple[str, ...] = ()
    """Remarks of the task's earlier turns, for a caller who takes one answer."""

    @property
    def id(self) -> str:
        return self.began.letter.id


@dataclass(frozen=True)
class PipelineRun:
    step: int = 0
    runs: int = 0
    draft: str = ""
    objections: str = ""
    returns: tuple[int, ...] = ()
    """The reviews that have sent the work back, once for each time."""
    failure: str | None = None
    sources: tuple[str, ...] = ()
    """The subjects of the steps that have reported."""


@dataclass(frozen=True)
class Turn:
    number: int
    began: datetime
    task: str
    """The id of the message that set it off, through however many rounds of delegated work."""
    messages: tuple[Waiting, ...]
    closed: tuple[Entry, ...] = ()
    """The conversation that ended when this turn began afresh."""
    cooling: tuple[str, ...] = ()
    requests: int = 0
    steps: int = 0
    failures: tuple[ModelFailed, ...] = ()
    """Since the last response."""
    response: ModelResponded | None = None
    """The one that is being acted on."""
    results: tuple[ToolFinished, ...] = ()
    """Of that response's calls."""
    approvals: Mapping[str, Approval] = field(default_factory=dict)
    """Of those calls, by their ids."""
    held: tuple[str, ...] = ()
    """Calls that need the owner too, and wait for the open question to be answered."""
    grants: tuple[Grant, ...] = ()
    repeats: Mapping[str, int] = field(default_factory=dict)
    """How often each call has had the same result, since the last new one."""
    interrupted_steps: int = 0
    """Steps in a row in which a runner died while a tool ran."""
    unsaid: tuple[str, ...] = ()
    """Remarks that have not been sent. A remark is what the model wrote beside its tool calls."""
    working_notes: tuple[str, ...] = ()
    """Those among them that a schedule's silence takes back."""
    said: tuple[str, ...] = ()
    """The remarks that have been sent, and what the `message` tool has sent."""
    may_end_blank: bool = False
    """The last step gave the person their answer."""
    compacting: Compacting = Compacting()
    progress: PipelineRun = PipelineRun()
    usage: Usage = field(default_factory=Usage)
    stopped: bool = False
    doomed: tuple[Failure, str] | None = None
    """Why the turn must end without an answer."""

    @property
    def id(self) -> str:
        return f"t{self.number}"

    @property
    def message(self) -> MessageAccepted:
        """The latest, whose sender gets the answer."""
        return next(each.message for each in reversed(self.messages) if not each.message.report)

    @property
    def origin(self) -> Origin:
        return self.messages[0].origin

    def owns(self, request_id: str) -> bool:
        return request_id.partition(".")[0] == self.id

    @property
    def question(self) -> Approval | None:
        return next((approval for approval in self.approvals.values() if approval.verdict is None), None)


@dataclass(frozen=True)
class State:
    head: int = 0
    """The sequence of the last event."""
    now: datetime = NEVER
    """The time of the last event."""
    audience: Audience | None = None
    seen: tuple[str, ...] = ()
    """The ids of the latest messages, to tell a repeat."""
    queue: tuple[Waiting, ...] = ()
    asides: tuple[Waiting, ...] = ()
    """What schedules have sent to the chat since the last turn."""
    command: Waiting | None = None
    """The one that is being answered."""
    outbox: tuple[tuple[ReplyReady | MessageAccepted, Origin], ...] = ()
    work: Mapping[str, Work] = field(default_factory=dict)
    children: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The latest sub-agents' sessions and labels, by the id of their work."""
    turns: int = 0
    resets: int = 0
    turn: Turn | None = None
    pending: Mapping[str, Pending] = field(default_factory=dict)
    preferences: Preferences = field(default_factory=Preferences)
    settings: Settings | None = None
    prompts: Mapping[PromptSize, tuple[int, PromptChanged]] = field(default_factory=dict)
    history: tuple[Entry, ...] = ()
    ongoing: Mapping[str, str] = field(default_factory=dict)
    """Work that tools began and that has not ended."""
    sent: tuple[Source, ...] = ()
    """The messages of the latest model request."""
    last_start: int = 0
    """The sequence at which the latest turn began."""
    last_message: MessageAccepted | None = None
    """That of the latest turn to end."""
    last_written: datetime | None = None
    last_response: datetime = NEVER
    unsummarised_turns: int = 0
    """Turns in a row in which no summary could be had."""
    passed_over: bool = False
    """The latest turn's request for approval was withdrawn, and its caller could not be told."""
    dropped_at: int = 0
    """The sequence at which history was last dropped for want of a summary."""
    usage: Usage = field(default_factory=Usage)
    inherited: frozenset[int] = frozenset()
    """In a fork: the turns of the history that it began with."""
    rerun: Rerun | None = None

    def pending_at(self, seq: int) -> Pending | None:
        return next((pending for pending in self.pending.values() if pending.seq == seq), None)
