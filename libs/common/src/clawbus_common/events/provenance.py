"""Text that an event holds from other sessions or from a job, and what takes its place once those are gone."""

from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Event
from clawbus_common.events.schedules import JobAdded, JobRemoved, RunEnded
from clawbus_common.events.session import ModelRequested, ModelResponded, Piece, TurnEnded, Written
from clawbus_common.events.steering import ReplyRequested
from clawbus_common.events.tasks import TaskFinished
from clawbus_common.events.work import PostRequested, WorkBegan

REDACTED = "[redacted: this held text from a conversation that has been forgotten]"


def lenders_of(event: Event) -> tuple[str, ...]:
    """The subjects in the `borrowed` field of an event, or of the message that it carries."""
    if isinstance(event, TurnEnded | ReplyRequested):
        return lenders_of(event.reply)
    if isinstance(event, WorkBegan | PostRequested):
        # A letter to a colleague names its own sender, whose session holds this event.
        return lenders_of(event.letter) if event.letter.parent else ()
    return getattr(event, "borrowed", ())


def stand_in_for(event: Event) -> Event:
    """The event without its borrowed part, which is its `text` unless it has none."""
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
            return event.model_copy(update={"letter": stand_in_for(event.letter)})
        case RunEnded():
            return event.model_copy(update={"reason": REDACTED})
        case TaskFinished():
            return event.model_copy(update={"receipt": REDACTED, "files": ()})
        case ReplyReady():
            return event.model_copy(update={"text": REDACTED, "remarks": (), "file": None})
    return event.model_copy(update={"text": REDACTED})


def _redacted(piece: Piece) -> Piece:
    if not isinstance(piece, Written) or piece.message["role"] == "system":
        return piece
    return Written(message=piece.message | {"content": REDACTED})
