"""Puts an event into one line."""

from datetime import tzinfo

from clawbus.output import one_line
from clawbus_common.events import forks, history, imports, session, steering, work
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.events.codec import Event, Record
from clawbus_common.events.messages import (
    Aside,
    DelegatedTask,
    MessageAccepted,
    WorkReport,
    as_input,
    attachments_of,
)
from clawbus_common.history import imported

# The lines around these already say what they would.
PLUMBING = (
    session.ContextLoaded,
    session.ReplyForwarded,
    session.ToolRequested,
    session.ToolStarted,
    steering.CommandRequested,
    steering.TimerSet,
    work.PostRequested,
)


def print_step(record: Record, zone: tzinfo) -> None:
    if not isinstance(record.event, PLUMBING):
        print(line(record, zone), end="\n\n" if isinstance(record.event, session.TurnEnded) else "\n")


def line(record: Record, zone: tzinfo) -> str:
    summary = one_line(_summary(record.event))
    return (
        f"{record.seq:>6}  {record.time.astimezone(zone):%m-%d %H:%M:%S}  {record.event.type:<18} {summary}"
    )


def speaker(message: MessageAccepted) -> str:
    if isinstance(message, WorkReport | DelegatedTask):
        return f"Agent {message.sender.id}"
    if occasion := as_input(message).options.occasion:
        return {"job": "Schedule", "heartbeat": "Heartbeat", "hook": "Hook"}[occasion.kind]
    if isinstance(message, Aside):
        return "Schedule"
    return message.sender.name or ("Owner" if as_input(message).from_owner else message.sender.id)


def _summary(event: Event) -> str:
    match event:
        case MessageAccepted():
            return " ".join(
                [f"{speaker(event)}: {event.text}", *(f"[{a.name}]" for a in attachments_of(event))]
            )
        case MessageReceived() | ReplyReady() | steering.CommandAnswered():
            return event.text
        case session.TurnStarted():
            return f"{event.id}, in a fresh conversation" if event.fresh else event.id
        case forks.SessionForked():
            return f"A rerun of {event.parent}" if event.rerun else f"From {event.parent} at event {event.at}"
        case imports.HistoryImported():
            return f"{len(event.new):,} messages. {imported.as_text(event)}"
        case session.SettingsChanged():
            return ", then ".join(model.ref for model in event.settings.models)
        case session.PromptChanged():
            return f"{len(event.system):,} characters and {len(event.tools)} tools"
        case session.ModelRequested():
            purpose = {"answer": "", "flush": ", to save notes", "summary": ", to summarise"}[event.purpose]
            return f"{event.id} {event.model}{purpose}"
        case session.ModelResponded():
            usage = event.usage
            cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
            tokens = f"[{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out]"
            return " ".join([tokens, event.text, *(f"{call.name}({call.arguments})" for call in event.calls)])
        case session.ModelFailed():
            return f"{event.model}: {event.reason}"
        case session.ToolFinished():
            return f"{event.name} {event.outcome}: {event.text}"
        case session.TurnEnded() | steering.ReplyRequested():
            return (
                f"Failed ({event.reply.failure}): {event.reply.text}"
                if event.reply.failure
                else event.reply.text
            )
        case steering.ApprovalNeeded():
            return f"{event.code}: {event.question}"
        case work.WorkBegan() | work.PostRequested():
            return f"{event.message.session_key}: {event.message.text}"
        case history.NoteAdded():
            return f"{event.kind}: {event.text}"
        case history.Compacted():
            return event.text
        case history.ResultsPruned():
            return f"Long results before event {event.before} were {'removed' if event.cleared else 'cut'}"
    return " ".join(
        str(value)
        for value in event.model_dump(mode="json", exclude={"type"}, exclude_defaults=True).values()
    )
