"""A session's events as the timeline shows them, read from the newest backwards."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from clawbus_common.bus.log import Log
from clawbus_common.events import forks, history, imports, session, steering, work
from clawbus_common.events.codec import Event, Record
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.messages import DelegatedTask, MessageAccepted, WorkReport, attachments_of
from clawbus_common.events.session import Json
from clawbus_common.history import imported

LONGEST_TEXT = 4000
RECHECK_SECONDS = 2


async def page_before(log: Log, last: Record, limit: int) -> list[Record]:
    """Returns up to `limit` events that end with `last`, the oldest first, however long the session is."""
    records = [last]
    while len(records) < limit and (earlier := await _previous(log, records[-1])):
        records.append(earlier)
    return records[::-1]


async def page_after(log: Log, first: Record, limit: int) -> list[Record]:
    """Returns up to `limit` events that follow `first`."""
    records = []
    async with aclosing(log.read(first.subject, after=first.seq)) as later:
        async for record in later:
            records.append(record)
            if len(records) == limit:
                break
    return records


async def follow(log: Log, subject: str, after: int) -> AsyncGenerator[Json]:
    """Yields the entry of each new event, for ever."""
    async with aclosing(log.changes(subject, RECHECK_SECONDS)) as changes:
        async for _ in changes:
            async with aclosing(log.read(subject, after=after)) as records:
                async for record in records:
                    after = record.seq
                    yield entry_of(record)


async def _previous(log: Log, record: Record) -> Record | None:
    seq = await _seq_before(log, record) if record.after is None else record.after
    earlier = await log.get(record.subject, seq) if seq else None
    return None if earlier and isinstance(earlier.event, SessionForgotten) else earlier


async def _seq_before(log: Log, record: Record) -> int:
    """Finds the event before one that does not name it. The broker only looks forwards, so this bisects."""
    found, beyond = 0, record.seq
    while found + 1 < beyond:
        middle = (found + beyond) // 2
        if (seq := await log.next_seq(record.subject, middle)) is None:
            return 0
        found, beyond = (seq, beyond) if seq < record.seq else (found, middle)
    return found


def entry_of(record: Record) -> Json:
    """Returns an event as a row of the timeline. Bookkeeping, which is shown only on request, has no `kind`."""
    entry = {"seq": record.seq, "time": record.time, "type": record.event.type, "cause": record.origin.cause}
    details = _details(record.event)
    text = details.get("text", "")
    return entry | details | {"text": text[:LONGEST_TEXT], "cut": len(text) > LONGEST_TEXT}


def whole(record: Record) -> Json:
    """Returns an event in full, but for a model's reasoning and signatures."""
    event = record.event.model_dump(mode="json", exclude_none=True, exclude={"native"})
    return {
        "event": event,
        "text": _details(record.event).get("text", ""),
        "trace_id": record.origin.trace_id,
    }


def _details(event: Event) -> Json:
    match event:
        case MessageAccepted():
            return {
                "kind": "delegated" if isinstance(event, DelegatedTask | WorkReport) else "message",
                "name": event.sender.name or event.sender.id,
                "text": event.text,
                "files": [attachment.name for attachment in attachments_of(event)],
                "link": event.reply_to.chat if isinstance(event, DelegatedTask | WorkReport) else None,
            }
        case session.ModelResponded():
            return {
                "kind": "answer" if event.purpose == "answer" else "housekeeping",
                "name": event.model,
                "text": event.text,
                "calls": [{"name": c.name, "arguments": c.arguments[:LONGEST_TEXT]} for c in event.calls],
                "input_tokens": event.usage.input_tokens,
                "output_tokens": event.usage.output_tokens,
                "has_prompt": True,
            }
        case session.ModelFailed():
            return {"kind": "failure", "name": event.model, "text": event.reason, "has_prompt": True}
        case session.ModelRequested():
            return {"name": event.model, "has_prompt": True}
        case session.ToolFinished():
            return {"kind": "tool", "name": event.name, "text": event.text, "outcome": event.outcome}
        case session.ToolRequested():
            return {"name": event.name}
        case session.RequestAbandoned():
            return {"kind": "failure", "text": event.reason}
        case session.TurnEnded() if event.reply.failure:
            return {"kind": "failure", "text": event.reply.text}
        case session.ContextLoaded() if event.problem:
            return {"text": event.problem}
        case steering.CommandAnswered():
            return {"kind": "command", "text": event.text}
        case steering.ApprovalNeeded():
            return {"kind": "approval", "text": event.question}
        case work.WorkBegan():
            task = event.message
            return {"kind": "work", "name": task.agent_id, "text": task.text, "link": task.session_key}
        case forks.SessionForked():
            return {
                "kind": "rerun" if event.rerun else "fork",
                "link": event.parent,
                "link_at": event.at or None,
            }
        case history.NoteAdded():
            return {"kind": "note", "name": event.kind, "text": event.text}
        case imports.HistoryImported():
            return {"kind": "note", "name": "imported", "text": imported.as_text(event)}
        case history.Compacted():
            return {"kind": "summary", "text": event.text}
    return {}
