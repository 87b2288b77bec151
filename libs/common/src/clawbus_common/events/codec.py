"""Encodes events as bytes and decodes them, upgrading those that an earlier release stored."""

import json
from dataclasses import dataclass
from datetime import datetime
from operator import methodcaller
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from pydantic_core import PydanticSerializationError, from_json

from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Frozen, Origin
from clawbus_common.events.channel import ChannelEvent
from clawbus_common.events.delivery import DeliveryEvent
from clawbus_common.events.forgetting import ForgettingEvent
from clawbus_common.events.grants import AccessGranted, QuestionReserved
from clawbus_common.events.messages import AnyMessage, TaggedMessage
from clawbus_common.events.money import MoneyEvent
from clawbus_common.events.schedules import ScheduleEvent
from clawbus_common.events.shared_memory import SharedMemoryEvent
from clawbus_common.events.steering import ApprovalFiled
from clawbus_common.events.tasks import TaskEvent
from clawbus_common.events.unions import NonMessageEvent
from clawbus_common.events.upgrades import MALFORMED, upgraded
from clawbus_common.events.upkeep import ConsumerWoken, MessagesRouted
from clawbus_common.events.work import HopsCounted
from clawbus_common.text.i18n import tr

FORMAT = 2
READABLE_FORMATS = range(1, FORMAT + 1)
CURRENT_START = b'{"format":%d,' % FORMAT

_OtherEvent = (
    ChannelEvent
    | NonMessageEvent
    | DeliveryEvent
    | ApprovalFiled
    | AccessGranted
    | QuestionReserved
    | HopsCounted
    | MoneyEvent
    | ForgettingEvent
    | SharedMemoryEvent
    | ScheduleEvent
    | TaskEvent
    | ConsumerWoken
    | MessagesRouted
)
Event = AnyMessage | _OtherEvent
TaggedEvent = Annotated[TaggedMessage | _OtherEvent, Field(discriminator="type")]


class Offloaded(Frozen):
    """Stands in the log for an event that is large or holds borrowed text, whose body is in the object store."""

    type: Literal["offloaded"] = "offloaded"
    blob: str
    lenders: tuple[str, ...] = ()
    stand_in: TaggedEvent | None = None
    """What readers get once a lender is forgotten, and the body with it."""


class Envelope(Frozen):
    """One entry of the log, as it is stored."""

    format: int = FORMAT
    time: datetime
    origin: Origin
    after: int | None = None
    """The sequence of the subject's previous event, where the writer made that a condition."""
    event: Annotated[TaggedMessage | _OtherEvent | Offloaded, Field(discriminator="type")]


@dataclass(frozen=True, slots=True)
class Record:
    """An event as it stands in the log."""

    seq: int
    subject: str
    time: datetime
    origin: Origin
    after: int | None
    event: TaggedEvent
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
    """Reads an entry of any format up to today's. `place` names it in the error."""
    try:
        if data.startswith(CURRENT_START):
            return Envelope.model_validate_json(data)
        entry = from_json(data)
        if (stored := entry["format"]) not in READABLE_FORMATS:
            raise UnreadableEvent(
                tr(
                    "Cannot read {place}: it has format {stored} and this release reads format {own}. "
                    "Upgrade Clawbus.",
                    place=place,
                    stored=stored,
                    own=FORMAT,
                )
            )
        return Envelope.model_validate(upgraded(entry, stored) | {"format": FORMAT})
    except MALFORMED as error:
        cause = error.errors(include_input=False)[0]["msg"] if isinstance(error, ValidationError) else error
        raise UnreadableEvent(
            tr(
                "Cannot read {place}: it is damaged, or a newer Clawbus wrote it ({cause}).",
                place=place,
                cause=str(cause)[:100],
            )
        ) from None
