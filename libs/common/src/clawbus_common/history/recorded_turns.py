"""Sorts a session's events into turns, to run them again and to compare them."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256

from clawbus_common.events.codec import Record
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.history import NoteAdded
from clawbus_common.events.messages import Aside, MessageAccepted
from clawbus_common.events.session import (
    ModelFailed,
    ModelRequested,
    ModelResponded,
    PromptChanged,
    SettingsChanged,
    ToolCall,
    ToolFinished,
    TurnEnded,
    TurnStarted,
)
from clawbus_common.events.steering import CommandAnswered, TurnSteered

ReceivedMessage = tuple[Record, MessageAccepted]


def call_digest(call: ToolCall) -> str:
    """Hashes a tool call, with the same result however a model spaces and orders its arguments."""
    canonical = json.dumps([call.name, json.loads(call.arguments)], sort_keys=True)
    return sha256(canonical.encode()).hexdigest()[:32]


@dataclass
class RecordedTurn:
    """The messages, context and responses of one turn in the log."""

    id: str
    started: Record
    fresh: bool
    asides: list[ReceivedMessage]
    messages: list[ReceivedMessage]
    context: dict[str, int]
    """The sequences of its settings, prompts and notes."""
    requests: list[str] = field(default_factory=list)
    """The ids of its model requests."""
    responses: list[ModelResponded] = field(default_factory=list)
    model_seconds: float = 0
    end: tuple[Record, TurnEnded] | None = None

    @property
    def answers(self) -> list[ModelResponded]:
        return [response for response in self.responses if response.purpose == "answer"]

    @property
    def can_rerun(self) -> bool:
        """Whether it can run again: not a pipeline, which asks no model, nor a turn that was stopped or cut off."""
        if not (self.end and self.requests and self.messages):
            return False
        reply = self.end[1].reply
        return reply.failure != "stopped" and bool(reply.text or any(not each.calls for each in self.answers))


class RecordedTurns:
    """Collects a session's turns, as its events are added in order."""

    def __init__(self) -> None:
        self.turns: list[RecordedTurn] = []
        self.results = defaultdict[str, list[int]](list)
        """The sequences of tools' results, by the digest of their call."""
        self._waiting: dict[str, ReceivedMessage] = {}
        self._asides: list[ReceivedMessage] = []
        self._context: dict[str, int] = {}
        self._calls: dict[str, ToolCall] = {}
        self._was_reset = False
        self._asked_at: datetime | None = None

    def add(self, record: Record) -> None:
        match event := record.event:
            case Aside():
                self._asides.append((record, event))
            case MessageAccepted():
                self._waiting.setdefault(event.id, (record, event))
            case SessionForked():
                self._waiting.clear()
            case CommandAnswered(effect="reset"):
                self._was_reset, self._asides = True, []
            case TurnStarted():
                fresh, messages = event.fresh or self._was_reset, self._take(event.messages)
                self.turns.append(
                    RecordedTurn(event.id, record, fresh, self._asides, messages, dict(self._context))
                )
                self._was_reset, self._asides = False, []
            case _ if self.turns:
                self._add_to(self.turns[-1], record)

    def _add_to(self, turn: RecordedTurn, record: Record) -> None:
        match event := record.event:
            case TurnSteered():
                turn.messages += self._take(event.messages)
            case SettingsChanged():
                turn.context["settings"] = self._context["settings"] = record.seq
            case PromptChanged():
                turn.context[event.size] = self._context[event.size] = record.seq
            case NoteAdded() if event.kind != "flush":
                turn.context[event.kind] = record.seq
            case ModelRequested():
                turn.requests.append(event.id)
                self._asked_at = record.time
            case ModelResponded() | ModelFailed():
                turn.model_seconds += (record.time - (self._asked_at or record.time)).total_seconds()
                if isinstance(event, ModelResponded):
                    turn.responses.append(event)
                    self._calls = {call.id: call for call in event.calls}
            case ToolFinished(unrecorded=False) if event.request in self._calls:
                self.results[call_digest(self._calls[event.request])].append(record.seq)
            case TurnEnded():
                turn.end = record, event

    def _take(self, ids: tuple[str, ...]) -> list[ReceivedMessage]:
        return [self._waiting.pop(id_) for id_ in ids if id_ in self._waiting]
