"""Finds all that belongs to some sessions in the log. It changes nothing."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from cachetools import TTLCache

from clawbus_common.access.attachments import attached_blobs
from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Audience, Origin
from clawbus_common.events.channel import AGENT_CHANNEL, MessageReceived, ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import DeliveryEvent
from clawbus_common.events.file_calls import written_paths
from clawbus_common.events.forgetting import Cost, SessionForgotten
from clawbus_common.events.grants import AccessGranted, QuestionReserved
from clawbus_common.events.messages import (
    DelegatedTask,
    InputMessage,
    MessageAccepted,
    ScheduledTask,
    UserMessage,
    WorkReport,
)
from clawbus_common.events.session import ModelResponded, ToolFinished, TurnEnded, TurnStarted
from clawbus_common.events.shared_memory import SharedWriteAnnounced
from clawbus_common.events.steering import ApprovalFiled, CommandAnswered
from clawbus_common.events.tasks import TaskFinished, TaskStarted
from clawbus_common.events.work import WorkBegan
from clawbus_memory.projection.projector import EVENTS_BETWEEN_YIELDS

CACHED_SESSIONS = 1000
CACHED_SECONDS = 600
SUBJECTS_WITH_COPIES = (
    "out.>",
    subjects.ALL_INBOUND,
    "control.delivery.>",
    subjects.ALL_APPROVALS,
    subjects.ALL_GRANTS,
    subjects.ALL_TASKS,
    subjects.SHARED_WRITES,
)
"""Replies are first, since they lead to refused messages and to deliveries."""


@dataclass(frozen=True)
class FolderOwner:
    """An agent and an audience, which together decide on a set of folders."""

    agent_id: str
    audience: Audience


@dataclass
class SessionInventory:
    """What one session's own events say of it: its messages, costs, chats and written files."""

    seqs: list[int] = field(default_factory=list)
    messages: set[str] = field(default_factory=set)
    unanswered: dict[str, tuple[InputMessage, Origin]] = field(default_factory=dict)
    causes: set[str] = field(default_factory=set)
    folder_owners: set[FolderOwner] = field(default_factory=set)
    written: set[tuple[FolderOwner, str]] = field(default_factory=set)
    costs: list[Cost] = field(default_factory=list)
    chats: set[Address] = field(default_factory=set)
    in_turn: bool = False
    awaited: dict[str, datetime] = field(default_factory=dict)
    """The deadlines of the work that others have not reported on."""
    _folder_owner: FolderOwner | None = None
    _writes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def head(self) -> int:
        return self.seqs[-1] if self.seqs else 0

    def add(self, record: Record) -> None:
        self.seqs.append(record.seq)
        event, origin = record.event, record.origin
        if isinstance(event, TurnStarted | TurnEnded | SessionForgotten):
            self.in_turn = isinstance(event, TurnStarted)
        match event:
            case WorkBegan():
                self.awaited[event.message.id] = event.deadline
            case MessageAccepted():
                self.messages.add(event.id)
                self.chats.add(event.reply_to)
                if isinstance(event, WorkReport):
                    self.awaited.pop(event.work, None)
                if isinstance(event, UserMessage | DelegatedTask | ScheduledTask):
                    self.unanswered[event.id] = event, origin
                self.causes.add(origin.cause)
                if origin.audience:
                    self._folder_owner = FolderOwner(event.agent_id, origin.audience)
                    self.folder_owners.add(self._folder_owner)
            case CommandAnswered(effect="stop"):
                self.awaited.clear()
                # A chat's dropped messages get no answer of their own.
                self.unanswered = {id_: m for id_, m in self.unanswered.items() if m[0].queue_mode is None}
            case TurnEnded(held=False) if event.reply.to.channel == AGENT_CHANNEL:
                self.unanswered = {
                    i: m for i, m in self.unanswered.items() if i not in event.reply.in_reply_to
                }
            case ModelResponded() if self._folder_owner:
                agent_id = self._folder_owner.agent_id
                self.costs.append(
                    Cost(
                        seq=record.seq,
                        time=record.time,
                        origin=origin,
                        agent_id=agent_id,
                        model=event.model,
                        usage=event.usage,
                    )
                )
                self._writes = {call.id: paths for call in event.calls if (paths := written_paths(call))}
            case ToolFinished() if (
                self._folder_owner and event.request in self._writes and event.outcome != "error"
            ):
                owner = FolderOwner(
                    self._folder_owner.agent_id, origin.audience or self._folder_owner.audience
                )
                self.written.update((owner, path) for path in self._writes[event.request])


class InventoryCache:
    """Reads each session once, though the preview, the request and the plan all need it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._sessions: TTLCache[str, SessionInventory] = TTLCache(CACHED_SESSIONS, CACHED_SECONDS)

    async def read(self, subject: str, end: int) -> SessionInventory:
        """Returns a session's inventory from its events before the sequence `end`."""
        session = self._sessions.get(subject)
        if session is None or session.head >= end:
            session = self._sessions[subject] = SessionInventory()
        async for record in _yielding(self._log.read(subject, after=session.head)):
            if record.seq < end:
                session.add(record)
        return session

    def clear(self) -> None:
        self._sessions.clear()


class CopyFinder:
    """Finds what sessions left on other subjects. `ends` gives each one's subject, and where it was closed."""

    def __init__(self, ends: Mapping[str, int], sessions: Mapping[str, SessionInventory]) -> None:
        self._ends = ends
        self._sessions = sessions
        self._messages = {id_ for session in sessions.values() for id_ in session.messages}
        self._replies: set[int] = set()
        self._answered: set[str] = set()
        self.events = defaultdict[str, list[int]](list)
        self.blobs: list[str] = []
        self.received = defaultdict[Address, list[str]](list)

    async def find(self, log: Log) -> None:
        for subject in SUBJECTS_WITH_COPIES:
            async for record in _yielding(log.read(subject)):
                self._add(record)

    def _add(self, record: Record) -> None:
        event = record.event
        if isinstance(event, ReplyReady):
            self._answered.update(event.in_reply_to)
        if not self._is_copy(record):
            return
        self.events[record.subject].append(record.seq)
        self.blobs += filter(None, (record.blob, *attached_blobs(event)))
        if isinstance(event, MessageReceived):
            self.received[event.address].append(event.id)
        elif isinstance(event, ReplyReady):
            self._replies.add(record.seq)
            # No session took a message that a full queue refused.
            if event.failure == "refused":
                self._messages.update(event.in_reply_to)

    def _is_copy(self, record: Record) -> bool:
        match event := record.event:
            case MessageReceived() if event.overheard_id in self._messages:
                # Though it went to another session, or to none, it brought this one the group's earlier lines.
                return True
            case MessageReceived() | TaskStarted() | TaskFinished():
                # Not by its cause, which a sub-agent shares with its parent's message.
                return event.id in self._messages
            case SharedWriteAnnounced():
                return event.session in self._ends
            case ReplyReady() | ApprovalFiled() | AccessGranted() | QuestionReserved() if event.session_key:
                subject = subjects.session(event.session_key)
                return subject in self._ends and (
                    record.seq < self._ends[subject] or record.origin.cause in self._sessions[subject].causes
                )
        return isinstance(event, DeliveryEvent) and event.part.reply_seq in self._replies

    def waiting(self) -> Iterator[tuple[InputMessage, Origin]]:
        """Yields the sessions' messages that have had no answer."""
        for session in self._sessions.values():
            yield from (each for id_, each in session.unanswered.items() if id_ not in self._answered)


async def _yielding(records: AsyncIterator[Record]) -> AsyncIterator[Record]:
    """Passes records on, and lets other tasks run often: they are decoded on the loop that turns run on."""
    count = 0
    async for record in records:
        yield record
        if (count := count + 1) % EVENTS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
