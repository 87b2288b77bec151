"""Puts an event into one line."""

from datetime import tzinfo

from clawbus.output import one_line
from clawbus_common.events import exits, files, forks, history, imports, session, steering, work
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.events.codec import Event, Record
from clawbus_common.events.messages import (
    Aside,
    CommandExit,
    DelegatedTask,
    MessageAccepted,
    WorkReport,
    as_input,
    attachments_of,
)
from clawbus_common.history import imported
from clawbus_common.text.i18n import tr

# The lines around these already say what they would.
PLUMBING = (
    session.ContextLoaded,
    session.ReplyForwarded,
    session.ToolRequested,
    session.ToolStarted,
    exits.ExitAwaited,
    files.FilesRequested,
    steering.CommandRequested,
    steering.TimerSet,
    work.PostRequested,
)


def print_step(record: Record, zone: tzinfo) -> None:
    """Prints an event's line in a replay's timeline, unless it adds nothing there."""
    if not isinstance(record.event, PLUMBING):
        print(line(record, zone), end="\n\n" if isinstance(record.event, session.TurnEnded) else "\n")


def line(record: Record, zone: tzinfo) -> str:
    """Returns an event's sequence, time, type and summary as one line."""
    summary = one_line(_summary(record.event))
    return (
        f"{record.seq:>6}  {record.time.astimezone(zone):%m-%d %H:%M:%S}  {record.event.type:<18} {summary}"
    )


def speaker(message: MessageAccepted) -> str:
    """Names who or what a message came from."""
    if isinstance(message, WorkReport | DelegatedTask):
        return tr("Agent {id}", id=message.sender.id)
    if isinstance(message, CommandExit):
        return "Clawbus"
    if occasion := as_input(message).options.occasion:
        return {"job": tr("Schedule"), "heartbeat": tr("Heartbeat"), "hook": tr("Hook")}[occasion.kind]
    if isinstance(message, Aside):
        return tr("Schedule")
    return message.sender.name or (tr("Owner") if as_input(message).from_owner else message.sender.id)


def _summary(event: Event) -> str:
    match event:
        case MessageAccepted():
            return " ".join(
                [f"{speaker(event)}: {event.text}", *(f"[{a.name}]" for a in attachments_of(event))]
            )
        case MessageReceived() | ReplyReady() | steering.CommandAnswered():
            return event.text
        case files.FilesCollected():
            return " ".join([*(file.name for file in event.files), *event.handed_over, *event.unsent])
        case session.TurnStarted():
            return tr("{event_id}, in a fresh conversation", event_id=event.id) if event.fresh else event.id
        case forks.SessionForked():
            return (
                tr("A rerun of {parent}", parent=event.parent)
                if event.rerun
                else tr("From {parent} at event {at}", parent=event.parent, at=event.at)
            )
        case imports.HistoryImported():
            return tr("{count:,} messages. {text}", count=len(event.new), text=imported.as_text(event))
        case session.SettingsChanged():
            return tr(", then ").join(model.ref for model in event.settings.models)
        case session.PromptChanged():
            return tr(
                "{count:,} characters and {tools} tools", count=len(event.system), tools=len(event.tools)
            )
        case session.ModelRequested():
            request = f"{event.id} {event.model}"
            return {
                "answer": request,
                "flush": tr("{request}, to save notes", request=request),
                "summary": tr("{request}, to summarise", request=request),
            }[event.purpose]
        case session.ModelResponded():
            usage = event.usage
            read, cached, written = usage.input_tokens, usage.cache_read_tokens, usage.output_tokens
            tokens = (
                tr(
                    "[{read:,} tokens in ({cached:,} cached), {written:,} out]",
                    read=read,
                    cached=cached,
                    written=written,
                )
                if cached
                else tr("[{read:,} tokens in, {written:,} out]", read=read, written=written)
            )
            return " ".join([tokens, event.text, *(f"{call.name}({call.arguments})" for call in event.calls)])
        case session.ModelFailed():
            return f"{event.model}: {event.reason}"
        case session.ToolFinished():
            return f"{event.name} {event.outcome}: {event.text}"
        case session.TurnEnded() | steering.ReplyRequested():
            return (
                tr("Failed ({failure}): {text}", failure=event.reply.failure, text=event.reply.text)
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
            return (
                tr("Long results before event {before} were removed", before=event.before)
                if event.cleared
                else tr("Long results before event {before} were cut", before=event.before)
            )
    return " ".join(
        str(value)
        for value in event.model_dump(mode="json", exclude={"type"}, exclude_defaults=True).values()
    )
