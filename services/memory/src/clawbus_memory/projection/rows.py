"""Turns events into rows. It is pure, so a rebuild gives the same ones."""

from dataclasses import dataclass, field
from datetime import date
from typing import Self

from clawbus_common.events import subjects
from clawbus_common.events.codec import Event, Record
from clawbus_common.events.forgetting import ForgetPlanned
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import MessageAccepted, parent_of
from clawbus_common.events.money import MoneySettled
from clawbus_common.events.session import ModelFailed, ModelResponded, ToolCall, ToolFinished
from clawbus_memory.projection.outlines import outline

FULL_BATCH_EVENTS = 5000
FULL_BATCH_CHARACTERS = 4_000_000

Row = dict[str, str | float | date | None]


@dataclass(frozen=True)
class Position:
    """The last event that a projection has seen."""

    seq: int = 0
    mark: str = ""
    """Tells that event from one with the same sequence in another log."""

    @classmethod
    def at(cls, record: Record) -> Self:
        return cls(record.seq, f"{record.subject} {record.time.isoformat()}")


@dataclass
class Batch:
    """The rows of consecutive events. Repeats are left in: only the database knows what came before."""

    sessions: list[Row] = field(default_factory=list)
    messages: list[Row] = field(default_factory=list)
    usage: list[Row] = field(default_factory=list)
    kept_usage: list[Row] = field(default_factory=list)
    spending: list[Row] = field(default_factory=list)
    outlines: list[Row] = field(default_factory=list)
    tool_arguments: list[Row] = field(default_factory=list)
    last: Record | None = None
    events: int = 0
    characters: int = 0

    @property
    def is_full(self) -> bool:
        return self.events >= FULL_BATCH_EVENTS or self.characters >= FULL_BATCH_CHARACTERS

    def add(self, record: Record) -> None:
        self.last = record
        self.events += 1
        event, columns = record.event, _common_columns(record)
        self.outlines.append(columns | outline(record))
        if isinstance(event, ForgetPlanned):
            for cost in event.costs:
                call = _common_columns(Record(cost.seq, "", cost.time, cost.origin, None, event))
                details: Row = {"subject": None, "agent_id": cost.agent_id, "model": cost.model}
                self.kept_usage.append(call | details | vars(cost.usage))
        elif isinstance(event, MoneySettled):
            self.spending.append(_spending(record, event))
        elif record.subject.startswith("session."):
            self._add_from_session(columns, event)

    def _add_from_session(self, columns: Row, event: Event) -> None:
        match event:
            case MessageAccepted():
                self.sessions.append(columns | _session(event) | {"forked_at": None, "rerun": False})
                self._add_message(columns, event.id, "user", event.sender.id, event.text)
            case SessionForked():
                self.sessions.append(
                    columns | _session(event) | {"forked_at": event.at, "rerun": bool(event.rerun)}
                )
            case HistoryImported():
                self._add_imported(columns, event)
            case ModelResponded():
                self._add_message(columns, event.request, "assistant", event.model, event.text)
                self.usage.append(columns | {"model": event.model} | vars(event.usage))
                self._add_calls(columns, event.calls)
            case ModelFailed() if event.usage.input_tokens:
                self.usage.append(columns | {"model": event.model} | vars(event.usage))
            case ToolFinished():
                self._add_message(columns, event.request, "tool", event.name, event.text)

    def _add_imported(self, columns: Row, event: HistoryImported) -> None:
        """They used no tokens here, so they have no rows of usage."""
        began: Row = {"time": event.messages[0].time} if event.messages else {}
        self.sessions.append(columns | began | _session(event) | {"forked_at": None, "rerun": False})
        for message in event.new:
            if message.role in ("user", "assistant", "tool"):
                when: Row = {"time": message.time}
                self._add_message(
                    columns | when, message.request or message.id, message.role, message.author, message.text
                )
                self._add_calls(columns, message.calls)
        self.events += len(event.messages)

    def _add_calls(self, columns: Row, calls: tuple[ToolCall, ...]) -> None:
        for call in calls:
            row: Row = {"seq": columns["seq"], "subject": columns["subject"], "request": call.id}
            self.tool_arguments.append(row | {"arguments": call.arguments})
            self.characters += len(call.arguments)

    def _add_message(self, columns: Row, message_id: str, role: str, author: str, text: str) -> None:
        self.messages.append(columns | {"id": message_id, "role": role, "author": author, "text": text})
        self.characters += len(text)


def _session(event: MessageAccepted | SessionForked | HistoryImported) -> Row:
    key = parent_of(event) if isinstance(event, MessageAccepted) else event.parent
    parent = key and subjects.session(key)
    return {"key": event.session_key, "agent_id": event.agent_id, "parent": parent}


def _spending(record: Record, event: MoneySettled) -> Row:
    subject, _, request = event.charge.call.partition(" ")
    columns: Row = {"seq": record.seq, "time": record.time, "subject": subject, "request": request}
    charge = event.charge.model_dump(exclude={"call", "per_turn"})
    result: Row = {"outcome": event.outcome, "output_usd": event.output_usd, "saved_usd": event.saved_usd}
    return columns | charge | vars(event.usage) | result


def _common_columns(record: Record) -> Row:
    audience = record.origin.audience
    return {
        "seq": record.seq,
        "subject": record.subject,
        "time": record.time,
        "audience": str(audience) if audience else None,
        "cause": record.origin.cause,
    }
