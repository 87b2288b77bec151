"""Tracks text that an event copied from another session or from a job, so that `forget` can erase the copy.

The stored names for this are `borrowed` (on the event) and `lenders` (on its record): both list source subjects.
"""

from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Event
from clawbus_common.events.messages import DelegatedTask, WorkReport, parent_of
from clawbus_common.events.schedules import JobAdded, JobRemoved, RunEnded
from clawbus_common.events.session import ModelRequested, ModelResponded, Piece, TurnEnded, Written
from clawbus_common.events.steering import ReplyRequested
from clawbus_common.events.tasks import TaskFinished
from clawbus_common.events.work import PostRequested, WorkBegan

REDACTED = "[redacted: this held text from a conversation that has been forgotten]"


def lenders_of(event: Event) -> tuple[str, ...]:
    """Returns the subjects in the `borrowed` field of an event, or of the message that it carries."""
    if isinstance(event, TurnEnded | ReplyRequested):
        return lenders_of(event.reply)
    if isinstance(event, WorkBegan | PostRequested):
        # A task for a colleague names its own sender, whose session holds this event.
        return lenders_of(event.message) if parent_of(event.message) else ()
    return getattr(event, "borrowed", ())


def stand_in_for(event: Event) -> Event:
    """Returns the event with its copied text redacted. Readers get this once the source is forgotten."""
    match event:
        case JobAdded():
            return JobRemoved(job=event.job.id)
        case ModelRequested():
            return event.model_copy(update={"pieces": tuple(map(_redacted, event.pieces))})
        case ModelResponded():
            return event.model_copy(update={"text": REDACTED, "native": {}, "calls": ()})
        case TurnEnded() | ReplyRequested():
            return event.model_copy(update={"reply": stand_in_for(event.reply)})
        case WorkBegan() | PostRequested():
            return event.model_copy(update={"message": stand_in_for(event.message)})
        case RunEnded():
            return event.model_copy(update={"reason": REDACTED})
        case TaskFinished():
            return event.model_copy(update={"receipt": REDACTED, "files": ()})
        case DelegatedTask() | WorkReport():
            return event.model_copy(update={"text": REDACTED, "files": ()})
        case ReplyReady():
            return event.model_copy(
                update={"text": REDACTED, "remarks": (), "file": None, "files": (), "unsent": ()}
            )
    return event.model_copy(update={"text": REDACTED})


def _redacted(piece: Piece) -> Piece:
    if not isinstance(piece, Written) or piece.message["role"] == "system":
        return piece
    return Written(message=piece.message | {"content": REDACTED})
