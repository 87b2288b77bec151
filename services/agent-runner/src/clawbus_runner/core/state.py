"""The state of one session: what its events add up to. `State`, at the end, holds all the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Generic, Literal, TypeVar

from clawbus_common.events.base import Audience, Origin, Usage
from clawbus_common.events.channel import BackgroundCommand, Failure, ReplyReady
from clawbus_common.events.files import FilesCollected, FilesRequested
from clawbus_common.events.forks import Rerun
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.messages import (
    AgentMessage,
    AnyInput,
    AnyMessage,
    Aside,
    CommandExit,
    MessageAccepted,
    WorkReport,
)
from clawbus_common.events.request_format import Source, hash_of
from clawbus_common.events.session import (
    ModelFailed,
    ModelRequested,
    ModelResponded,
    PromptChanged,
    PromptSize,
    Referenced,
    Settings,
    ToolFinished,
    ToolRequested,
    TurnStarted,
)
from clawbus_common.events.steering import ApprovalNeeded, Preferences, TimerSet, Verdict
from clawbus_common.events.unions import Request
from clawbus_common.events.work import WorkBegan

HistoryEvent = AnyMessage | ModelResponded | ToolFinished | NoteAdded | Compacted
NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class HistoryEntry:
    """One message of the history, which is the conversation as the model sees it."""

    seq: int
    turn: int
    event: HistoryEvent
    tokens: int
    author: str | None
    """The model that wrote it."""
    spoken: bool
    """Whether it is a message or an answer, as opposed to a tool call, a result or a note."""
    has_images: bool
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


M_co = TypeVar("M_co", bound=MessageAccepted, covariant=True)


@dataclass(frozen=True)
class Accepted(Generic[M_co]):
    """A message, with where, when and why it entered the session."""

    seq: int
    time: datetime
    message: M_co
    origin: Origin


Queued = Accepted[AnyInput]


@dataclass(frozen=True)
class Pending:
    """A request that has no result yet."""

    seq: int
    request: Request
    origin: Origin
    tries: int = 1
    started_on: int | None = None
    """The delivery on which a tool with side effects was started."""

    @property
    def blocks_turn(self) -> bool:
        """Whether the running turn waits for it. It is dropped if that turn ends first."""
        if isinstance(self.request, TimerSet):
            return self.request.purpose == "approval"
        return isinstance(self.request, TurnStarted | ModelRequested | ToolRequested | FilesRequested)


@dataclass(frozen=True)
class Approval:
    """A tool call's request for the owner's approval, and the answer once there is one."""

    seq: int
    needed: ApprovalNeeded
    verdict: Verdict | Literal["expired"] | None = None

    @property
    def timer_id(self) -> str:
        return f"{self.needed.request}.expiry"


@dataclass(frozen=True)
class Compacting:
    """How far a turn has come in compacting the history. See `compaction/`."""

    flushing: bool = False
    """The agent is saving notes, before older messages are summarised."""
    flush_steps: int = 0
    flushed: bool = False
    summary: tuple[ModelRequested, ModelResponded] | None = None
    """A summary that has come back, and has not yet replaced the messages that it covers."""
    failures: int = 0
    rounds: int = 0
    overflows: int = 0
    room: int | None = None
    """A lower limit on the history's tokens, after a provider has called a request too long."""


@dataclass(frozen=True)
class Work:
    """A task that another session does for this one, until a turn has taken its report. See `delegation/`."""

    began: WorkBegan
    task: str
    """The `Turn.task` of the turn that delegated it."""
    caller: Queued
    """Whose sender gets the answer that the report leads to."""
    report: Accepted[WorkReport] | None = None
    given_up: str | None = None
    """Why no report is expected any more."""
    gathered: bool = False
    """Its report has waited long enough for the task's other reports."""
    waited_out: bool = False
    """The tool call that began it has waited long enough for its report."""
    unsaid: tuple[str, ...] = ()
    """Remarks of the task's earlier turns, for a caller who takes one answer."""
    named: tuple[str, ...] = ()
    """The files that those turns named."""

    @property
    def id(self) -> str:
        return self.began.message.id


@dataclass(frozen=True)
class Watch:
    """A background command whose end is to wake the agent. See `waking.py`."""

    command: BackgroundCommand
    task: str
    """The `Turn.task` of the turn that it was started for."""
    caller: Queued
    """Whose sender hears what the agent makes of its end."""
    exit: Accepted[CommandExit] | None = None


@dataclass(frozen=True)
class PipelineRun:
    """How far a turn's pipeline has come. See `delegation/pipelines.py`."""

    step: int = 0
    runs: int = 0
    draft: str = ""
    files: tuple[str, ...] = ()
    """The files that belong to the draft."""
    named: tuple[str, ...] = ()
    """Those among them of which a step has named a version in a `MEDIA:` line."""
    objections: str = ""
    objection_files: tuple[str, ...] = ()
    returns: tuple[int, ...] = ()
    """The reviews that have sent the work back, once for each time."""
    failure: str | None = None
    sources: tuple[str, ...] = ()
    """The subjects of the steps that have reported."""


@dataclass(frozen=True)
class Turn:
    """The work on one answer: from the message, through model and tool calls, to the reply."""

    number: int
    began: datetime
    task: str
    """The id of the message that set it off, through however many rounds of delegated work."""
    messages: tuple[Queued, ...]
    reports: tuple[Accepted[WorkReport], ...] = ()
    """The results of delegated work that this turn began with. `messages[0]` is then that work's caller."""
    closed: tuple[HistoryEntry, ...] = ()
    """The history that was cleared as this turn began."""
    cooling: tuple[str, ...] = ()
    """Models that failed a moment ago, to be tried last."""
    requests: int = 0
    """Model requests so far, with retries and summaries."""
    steps: int = 0
    """Model responses so far that worked on the answer."""
    failures: tuple[ModelFailed, ...] = ()
    """The failed model calls since the last response."""
    response: ModelResponded | None = None
    """The model's latest response, which is being acted on."""
    results: tuple[ToolFinished, ...] = ()
    """The results of that response's tool calls so far."""
    approvals: Mapping[str, Approval] = field(default_factory=dict)
    """The approvals that those calls asked for, by call id."""
    held: tuple[str, ...] = ()
    """Calls that need the owner too, and wait for the open question to be answered."""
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
    named: tuple[str, ...] = ()
    """The paths in the model's `MEDIA:` lines, which are sent as the turn ends."""
    collected: FilesCollected | None = None
    may_end_blank: bool = False
    """The last step gave the person their answer."""
    compacting: Compacting = Compacting()
    progress: PipelineRun = PipelineRun()
    usage: Usage = field(default_factory=Usage)
    stopped: bool = False
    fatal_error: tuple[Failure, str] | None = None
    """Why the turn must end without an answer."""

    @property
    def id(self) -> str:
        return f"t{self.number}"

    @property
    def message(self) -> AnyInput:
        """The latest message, whose sender gets the answer."""
        return self.messages[-1].message

    @property
    def latest_id(self) -> str:
        """The id of the latest message or report that joined the turn."""
        return self.reports[-1].message.id if self.reports and len(self.messages) == 1 else self.message.id

    @property
    def origin(self) -> Origin:
        return self.messages[0].origin

    @property
    def question(self) -> Approval | None:
        """The request for approval that has no answer yet."""
        return next((approval for approval in self.approvals.values() if approval.verdict is None), None)


@dataclass(frozen=True)
class State:
    """One session, as of its latest event."""

    head: int = 0
    """The sequence of the last event."""
    now: datetime = NEVER
    """The time of the last event."""
    audience: Audience | None = None
    seen: tuple[str, ...] = ()
    """The ids of the latest messages, to tell a repeat."""
    seen_asides: tuple[str, ...] = ()
    """Those of the latest asides, apart so that a burst of reminders pushes no message's id out."""
    queue: tuple[Queued, ...] = ()
    """The messages that wait for a turn."""
    asides: tuple[Accepted[Aside], ...] = ()
    """The asides that have come since the last turn."""
    command: Queued | None = None
    """The slash command that is being answered."""
    outbox: tuple[tuple[ReplyReady | AgentMessage, Origin], ...] = ()
    """Replies, and messages for other sessions, that are to be sent next."""
    work: Mapping[str, Work] = field(default_factory=dict)
    """Delegated work, by its id."""
    children: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The latest sub-agents' sessions and labels, by the id of their work."""
    watches: Mapping[str, Watch] = field(default_factory=dict)
    """Background commands, by the id of the request that waits for each."""
    wakes: Mapping[str, int] = field(default_factory=dict)
    """How many turns the ends of commands have started, for each of the latest causes."""
    turns: int = 0
    resets: int = 0
    turn: Turn | None = None
    pending: Mapping[str, Pending] = field(default_factory=dict)
    """The requests that have no result yet, by their ids."""
    preferences: Preferences = field(default_factory=Preferences)
    settings: Settings | None = None
    prompts: Mapping[PromptSize, tuple[int, PromptChanged]] = field(default_factory=dict)
    history: tuple[HistoryEntry, ...] = ()
    ongoing: Mapping[str, str] = field(default_factory=dict)
    """Work that tools began and that has not ended."""
    sent: tuple[Source, ...] = ()
    """The messages of the latest model request."""
    last_start: int = 0
    """The sequence at which the latest turn began."""
    last_message: AnyInput | None = None
    """The message of the latest turn to end, without its text."""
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
