"""The one place where events meet bytes."""

import json
from dataclasses import dataclass
from datetime import datetime
from operator import methodcaller
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from pydantic_core import PydanticSerializationError

from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Frozen, Origin
from clawbus_common.events.channel import ChannelEvent
from clawbus_common.events.delivery import DeliveryEvent
from clawbus_common.events.forgetting import ForgettingEvent
from clawbus_common.events.money import MoneyEvent
from clawbus_common.events.schedules import ScheduleEvent
from clawbus_common.events.shared_memory import SharedMemoryChanged
from clawbus_common.events.steering import ApprovalFiled
from clawbus_common.events.tasks import TaskEvent
from clawbus_common.events.unions import SessionEvent
from clawbus_common.events.upkeep import ConsumerWoken, MessagesRouted
from clawbus_common.events.work import HopsCounted

FORMAT = 1

Event = (
    ChannelEvent
    | SessionEvent
    | DeliveryEvent
    | ApprovalFiled
    | HopsCounted
    | MoneyEvent
    | ForgettingEvent
    | SharedMemoryChanged
    | ScheduleEvent
    | TaskEvent
    | ConsumerWoken
    | MessagesRouted
)


class Offloaded(Frozen):
    """Stands in the log for an event that is large or holds borrowed text, whose body is in the object store."""

    type: Literal["offloaded"] = "offloaded"
    blob: str
    lenders: tuple[str, ...] = ()
    stand_in: Annotated[Event, Field(discriminator="type")] | None = None
    """What readers get once a lender is forgotten, and the body with it."""


class Envelope(Frozen):
    format: int = FORMAT
    time: datetime
    origin: Origin
    after: int | None = None
    """The sequence of the subject's previous event, where the writer made that a condition."""
    event: Annotated[Event | Offloaded, Field(discriminator="type")]


@dataclass(frozen=True, slots=True)
class Record:
    """An event as it stands in the log."""

    seq: int
    subject: str
    time: datetime
    origin: Origin
    after: int | None
    event: Annotated[Event, Field(discriminator="type")]
    blob: str | None = None
    """Where its body is, if not in the log itself."""
    lenders: tuple[str, ...] = ()
    """The subjects of the sessions whose text it holds, or held."""
    redacted: bool = False
    """One of them was forgotten, so the event is a stand-in."""


class UnreadableEvent(ClawbusError):
    pass


def encode(envelope: Envelope) -> bytes:
    try:
        return envelope.model_dump_json(exclude_none=True).encode()
    except PydanticSerializationError:
        # Half an emoji from a client or a model is not valid UTF-8.
        fields = envelope.model_dump(exclude_none=True)
        return json.dumps(fields, ensure_ascii=False, default=methodcaller("isoformat")).encode(
            errors="replace"
        )


def decode(data: bytes, place: str) -> Envelope:
    try:
        envelope = Envelope.model_validate_json(data)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise UnreadableEvent(
            f"Cannot read {place}: it is damaged, or a newer Clawbus wrote it ({first['msg'][:100]})."
        ) from None
    if envelope.format != FORMAT:
        raise UnreadableEvent(
            f"Cannot read {place}: it has format {envelope.format} and this release reads format {FORMAT}. "
            "Upgrade Clawbus."
        )
    return envelope
