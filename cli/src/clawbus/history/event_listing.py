"""Prints the log's events, or those that pass a filter."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import get_args

from clawbus.history import timeline
from clawbus.history.reading import session_records
from clawbus.output import print_json
from clawbus_common.access import session_keys
from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.codec import Event, Record
from clawbus_common.text.i18n import tr

TYPES: list[str] = [kind.model_fields["type"].default for kind in get_args(Event)]
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass
class EventFilter:
    """The options of `clawbus events` that choose which events are printed."""

    agent: str | None
    types: set[str]
    trace: str | None
    since: datetime | None
    until: datetime | None
    _agents: dict[str, str] = field(default_factory=dict)
    """By the subjects of their sessions."""

    def passes(self, record: Record) -> bool:
        """Says whether to print an event. Call it for every event, since only some of a session's events name its
        agent.
        """
        return (
            (not self.agent or self._agent_of(record) == self.agent.lower())
            and record.event.type in self.types
            and (not self.trace or (record.origin.trace_id or "").startswith(self.trace.lower()))
            and (not self.since or record.time >= self.since)
            and (not self.until or record.time <= self.until)
        )

    def _agent_of(self, record: Record) -> str | None:
        named = getattr(record.event, "agent_id", None)
        named = named or session_keys.split(getattr(record.event, "session_key", None) or "")[0]
        if named and record.subject.startswith("session."):
            self._agents[record.subject] = named
        return named or self._agents.get(record.subject)


def types_matching(patterns: Sequence[str]) -> set[str]:
    """Returns the event types that `--type` patterns mean; all of them if there is no pattern."""
    types: set[str] = set()
    for pattern in (each.strip() for given in patterns or ["*"] for each in given.split(",")):
        found = {name for name in TYPES if fnmatchcase(name, pattern) or name.startswith(f"{pattern}.")}
        if not found:
            nearest = ", ".join(get_close_matches(pattern, TYPES, cutoff=0))
            raise ClawbusError(
                tr(
                    "No event has the type {pattern!r}. The nearest are {nearest}.",
                    pattern=pattern,
                    nearest=nearest,
                )
            )
        types |= found
    return types


def moment(text: str | None, zone: tzinfo) -> datetime | None:
    """Reads an ISO time, or an age such as `2h`."""
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d+)([smhdw])", text):
            return datetime.now().astimezone() - timedelta(**{UNITS[ago[2]]: int(ago[1])})
        time = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ClawbusError(
            tr(
                "Cannot read the time {text!r}. Write it as 2026-03-01, 2026-03-01T14:30, or 2h "
                "for two hours ago.",
                text=text,
            )
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=zone)


async def print_events(
    log: Log, key: str | None, wanted: EventFilter, zone: tzinfo, *, follow: bool, as_json: bool
) -> None:
    """Prints one session's events, or the whole log's, a line each."""
    if follow:
        records = log.follow(subjects.session(key) if key else subjects.EVERYTHING)
    else:
        records = session_records(log, key) if key else log.read(subjects.EVERYTHING)
    async for record in records:
        if not wanted.passes(record):
            continue
        if as_json:
            print_json(_as_json(record, zone))
        else:
            print(timeline.line(record, zone), flush=True)


def _as_json(record: Record, zone: tzinfo) -> dict[str, object]:
    origin = record.origin
    return {
        "seq": record.seq,
        "type": record.event.type,
        "time": record.time.astimezone(zone),
        "traceId": origin.trace_id,
        "subject": record.subject,
        "cause": origin.cause,
        "audience": origin.audience and str(origin.audience),
        "event": record.event.model_dump(mode="json", exclude_none=True),
    }
