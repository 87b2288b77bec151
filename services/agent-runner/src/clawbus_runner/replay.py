"""Checks a session's recorded events offline: is the log intact, and would today's core do the same?"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

from clawbus_common.events.codec import Event, Record, UnreadableEvent
from clawbus_common.events.forgetting import QuotesErased
from clawbus_common.events.forks import SessionForked
from clawbus_common.events.history import Compacted, FlushEnded, ResultsPruned
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.request_format import unpack
from clawbus_common.events.session import ModelRequested
from clawbus_common.events.steering import TurnSteered
from clawbus_common.events.unions import Request
from clawbus_common.history.prompt_changes import changed_lines, changes_between
from clawbus_common.history.sent_requests import SentRequests
from clawbus_runner.core.decide import decide
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.prompt import PromptDraft, rendered
from clawbus_runner.core.state import State

DECIDED = frozenset(get_args(Request | TurnSteered | FlushEnded | ResultsPruned | Compacted))
LONGEST_DIFFERENCE = 40
"""In lines."""


@dataclass
class Replay:
    key: str | None = None
    events: int = 0
    damage: str | None = None
    """The first place where the log is not as it was written."""
    difference: str | None = None
    """The first place where today's code would have decided or prompted otherwise."""
    redacted: int = 0
    """How many events have lost text that was borrowed from a forgotten session."""
    _head: int = 0
    _lost: bool = False
    """Today's code could not fold an event. Whether the log is intact does not depend on it."""
    _state: State = field(default_factory=State)
    _sent: SentRequests = field(default_factory=SentRequests)
    _unerased: list[set[str]] = field(default_factory=list)
    """The lenders of redacted events whose text was still there at this point, and was decided on."""

    @classmethod
    def after_forgetting(cls, record: Record) -> Self:
        return cls(_head=record.seq, _state=evolve(State(), record))

    def add(self, record: Record) -> None:
        self.events += 1
        if isinstance(record.event, (MessageAccepted, SessionForked, HistoryImported)):
            self.key = record.event.session_key
        if record.redacted:
            self.redacted += 1
            self._unerased.append(set(record.lenders))
        elif type(record.event) is QuotesErased:
            self._unerased = [each for each in self._unerased if each.isdisjoint(record.event.lenders)]
        self.damage = self.damage or self._check_order(record)
        self._head = record.seq
        if self.damage:
            return
        self._sent.add(record)
        try:
            self._follow(record)
        except UnreadableEvent as error:
            self.damage = f"At event {record.seq}: {error}"

    def _check_order(self, record: Record) -> str | None:
        if record.after is None or record.after == self._head:
            return None
        fault = "which is missing" if record.after > self._head else f"but event {self._head} is between them"
        return f"Event {record.seq} was written after event {record.after}, {fault}."

    def _follow(self, record: Record) -> None:
        recorded = record.event
        if type(recorded) in DECIDED and not (self.difference or self._unerased):
            try:
                decision = decide(self._state)
                today = decision.event if decision else None
                if today and today == recorded:
                    # Its digest was just made from the log's own events, so it needs no second check.
                    # Today's request has the very objects that the next will have, which compare quickly.
                    same = replace(record, event=today) if type(today) is ModelRequested else record
                    self._state = evolve(self._state, same)
                    return
                self.difference = self._describe(record, today)
            except Exception as error:
                self._lose_track(record, error)
        if type(recorded) is ModelRequested:
            self._sent.latest()
        if not self._lost:
            try:
                self._state = evolve(self._state, record)
            except Exception as error:
                self._lose_track(record, error)

    def _lose_track(self, record: Record, error: Exception) -> None:
        """The log may be any release's, so today's core can fail on it in any way."""
        if isinstance(error, UnreadableEvent):
            raise error
        self._lost = True
        self.difference = self.difference or (
            f"At event {record.seq} today's code cannot follow {record.event.type}: {error!r}."
        )

    def _describe(self, record: Record, today: Event | None) -> str | None:
        recorded = record.event
        if today is None or today.type != recorded.type:
            instead = today.type if today else "nothing"
            return f"At event {record.seq} the log has {recorded.type}; today's code decides {instead}."
        changes = dict(self._changes(recorded, today))
        if not changes:
            return None
        lines = [line for each in changes.values() for line in each]
        if len(lines) > LONGEST_DIFFERENCE:
            lines[LONGEST_DIFFERENCE:] = [f"[{len(lines) - LONGEST_DIFFERENCE:,} more lines]"]
        heading = f"At event {record.seq} ({recorded.type}) today's code differs in: {', '.join(changes)}."
        return "\n".join((f"{heading} (- recorded, + today)", *lines))

    def _changes(self, recorded: Event, today: Event) -> Iterator[tuple[str, list[str]]]:
        if isinstance(today, ModelRequested) and (sent := self._sent.latest()):
            draft = PromptDraft(unpack(today.pieces, self._state.sent), today.tools_seq)
            if lines := changes_between(sent, rendered(self._state, today.model, draft)):
                yield "prompt", lines
        # The same messages may be packed otherwise; what they come to is what counts.
        old, new = (
            event.model_dump(mode="json", exclude={"pieces", "digest"}) for event in (recorded, today)
        )
        yield from _changed_fields(old, new)


def _changed_fields(old: Any, new: Any, *path: str) -> Iterator[tuple[str, list[str]]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            # Whom a text is borrowed from only tells `forget` where to look, and decides nothing.
            if name != "borrowed":
                yield from _changed_fields(old.get(name), new.get(name), *path, name)
    elif old != new:
        before, after = (v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in (old, new))
        yield ".".join(path), [f"{'.'.join(path)}:", *changed_lines(before, after)]
