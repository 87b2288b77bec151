"""What the Chat page shows, folded from a session's events and those of the owner's chat with it."""

from datetime import datetime
from typing import Literal

from clawbus_common.events.base import Frozen
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import CommandExit, InputMessage
from clawbus_common.events.session import ModelResponded, Outcome, ToolFinished, TurnEnded, TurnStarted
from clawbus_common.events.steering import ApprovalNeeded, CommandAnswered, ReplyRequested
from clawbus_common.history.imported import unfold
from clawbus_common.text.media_lines import split_media
from clawbus_common.text.silence import worth_saying
from clawbus_common.text.slash_commands import command_in

MOST_ENTRIES = 300
LONGEST_DETAIL = 4000


class ChatEntry(Frozen):
    """One item of the transcript."""

    id: str
    kind: Literal["message", "remark", "tool", "reply"]
    """A remark is what a model wrote beside its tool calls."""
    time: datetime
    cause: str
    text: str
    """For a tool, its arguments."""
    name: str | None = None
    """The sender unless that is the owner, the tool, or the model."""
    session_key: str | None = None
    files: tuple[str, ...] = ()
    blobs: tuple[str, ...] = ()
    """For a reply: where each of its files can be fetched."""
    failure: str | None = None
    approval: str | None = None
    outcome: Outcome | None = None
    result: str | None = None


class Update(Frozen):
    """What the page needs to catch up."""

    kind: Literal["update"] = "update"
    entries: tuple[ChatEntry, ...]
    """The new and the changed ones; with `afresh`, all of them."""
    afresh: bool
    clipped: bool
    busy: bool
    asking: str | None
    """The code of the approval that waits."""


class ChatTranscript:
    """Folds events into the transcript's latest entries."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._entries: dict[str, ChatEntry] = {}
        self._changed: set[str] = set()
        self._afresh, self._clipped, self._in_turn = True, False, False
        self._unanswered: set[str] = set()
        self._scheduled: set[str] = set()
        self._question: ReplyReady | None = None
        self._asked_call: str | None = None
        self._asked_for: str | None = None

    def take_update(self) -> Update:
        """Returns what has changed since the last call."""
        update = Update(
            entries=tuple(entry for entry in self._entries.values() if entry.id in self._changed),
            afresh=self._afresh,
            clipped=self._clipped,
            busy=self._in_turn or bool(self._unanswered),
            asking=self._question.approval if self._question else None,
        )
        self._changed, self._afresh = set(), False
        return update

    def add(self, record: Record) -> None:
        match event := record.event:
            case SessionForgotten():
                self._start()
            case HistoryImported():
                for each in unfold(record):
                    if isinstance(said := each.event, ModelResponded) and not said.calls:
                        self._put(_entry(each, said.request, "reply", said.text, name=said.model))
                    else:
                        self.add(each)
            case MessageReceived():
                if command_in(event.text) == "stop":
                    self._unanswered.clear()
                self._unanswered.add(event.id)
                self._add_message(record, event)
            case CommandExit():
                pass
            case InputMessage() if event.options.occasion:
                # Its checks may be silent. What it has to say comes to the chat by itself.
                self._scheduled.add(record.origin.cause)
            case InputMessage():
                self._add_message(record, event)
            case TurnStarted():
                self._in_turn = True
            case ModelResponded() if event.calls and event.purpose == "answer":
                if remark := worth_saying(split_media(event.text).text).strip():
                    self._add_step(record, event.request, "remark", remark)
                for call in event.calls:
                    self._add_step(record, call.id, "tool", _clipped(call.arguments), call.name)
            case ApprovalNeeded() if not self._question:
                self._asked_call = event.request
            case ToolFinished():
                if event.request == self._asked_call:
                    self._question = None
                if entry := self._entries.get(event.request):
                    result = {"outcome": event.outcome, "result": _clipped(event.text)}
                    self._put(entry.model_copy(update=result))
            case CommandAnswered() if event.verdict:
                self._question = None
            case TurnEnded():
                self._in_turn = False
                # A sub-agent's question stays open until the whole task has its answer.
                is_own = self._question and self._question.session_key == event.reply.session_key
                if is_own or (record.origin.cause == self._asked_for and not event.held):
                    self._question = None
                if not event.held and record.origin.cause not in self._scheduled:
                    self._add_reply(record, event.reply)
            case ReplyRequested():
                self._add_reply(record, event.reply)
            case ReplyReady():
                self._add_reply(record, event)

    def _add_message(self, record: Record, message: MessageReceived | InputMessage) -> None:
        if message.id not in self._entries:
            sender = message.sender
            name = None if sender.id == "owner" else sender.name or sender.id
            files = tuple(attachment.name for attachment in message.attachments)
            self._put(_entry(record, message.id, "message", message.text, name=name, files=files))

    def _add_step(self, record: Record, id_: str, kind: str, text: str, name: str | None = None) -> None:
        if record.origin.cause not in self._scheduled:
            self._put(_entry(record, id_, kind, text, name=name))

    def _add_reply(self, record: Record, reply: ReplyReady) -> None:
        self._unanswered -= set(reply.in_reply_to)
        shown = {entry.text for entry in self._entries.values() if entry.kind == "remark"}
        text = reply.without(shown)
        if reply.id in self._entries or not (text or reply.file or reply.files):
            return
        if reply.approval:
            self._question, self._asked_for = reply, record.origin.cause
        elif self._question and reply.model and reply.session_key == self._question.session_key:
            # The question was that of an agent called by name, whose session is not watched here.
            self._question = None
        details = {"session_key": reply.session_key, "failure": reply.failure, "approval": reply.approval}
        sent = [file for file in (reply.file, *reply.files) if file]
        files, blobs = tuple(file.name for file in sent), tuple(file.blob for file in sent)
        self._put(
            _entry(record, reply.id, "reply", text, name=reply.model, files=files, blobs=blobs, **details)
        )

    def _put(self, entry: ChatEntry) -> None:
        self._entries[entry.id] = entry
        self._changed.add(entry.id)
        if len(self._entries) > MOST_ENTRIES:
            oldest = next(iter(self._entries))
            del self._entries[oldest]
            self._changed.discard(oldest)
            self._clipped = True


def _clipped(detail: str) -> str:
    return detail if len(detail) <= LONGEST_DETAIL else f"{detail[:LONGEST_DETAIL]}\n[…]"


def _entry(record: Record, id_: str, kind: str, text: str, **details: object) -> ChatEntry:
    basics = {"id": id_, "kind": kind, "time": record.time, "cause": record.origin.cause, "text": text}
    return ChatEntry.model_validate(basics | details)
