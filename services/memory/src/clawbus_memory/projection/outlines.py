"""What the `events` table keeps of each event."""

from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import SendRefused
from clawbus_common.events.schedules import RunEnded
from clawbus_common.events.session import (
    ModelFailed,
    ModelRequested,
    ModelResponded,
    RequestAbandoned,
    ToolFinished,
    ToolRequested,
    TurnEnded,
    TurnStarted,
)
from clawbus_common.events.steering import ApprovalNeeded

LONGEST_REASON = 1000

Details = tuple[str | None, str | None, str | None, str | None]
"""The request, a name, the outcome and its reason."""


def outline(record: Record) -> dict[str, str | None]:
    """Returns an event's columns in the `events` table."""
    request, name, outcome, reason = _details(record)
    return {
        "type": record.event.type,
        "trace_id": record.origin.trace_id,
        "request": request,
        "name": name,
        "outcome": outcome,
        "reason": reason and reason[:LONGEST_REASON],
    }


def _details(record: Record) -> Details:
    match event := record.event:
        case TurnStarted():
            return event.id, None, None, None
        case ModelRequested():
            return event.id, event.model, None, None
        case ModelResponded():
            return event.request, event.model, "ok", None
        case ModelFailed():
            return event.request, event.model, event.fault, event.reason
        case ToolRequested():
            return event.id, event.name, None, None
        case ToolFinished():
            return event.request, event.name, event.outcome, None
        case ApprovalNeeded():
            return event.request, None, "approval", None
        case RequestAbandoned():
            return event.request, None, "crash", event.reason
        case TurnEnded(reply=reply):
            return event.id, reply.model, reply.failure or "ok", reply.text if reply.failure else None
        case SendRefused():
            return None, record.subject.split(".")[2], "undeliverable", event.reason
        case RunEnded():
            return None, event.run.job, event.outcome, event.reason
    return None, None, None, None
