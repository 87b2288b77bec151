"""A chat's record of sends, and what follows from its last entry."""

from datetime import UTC, datetime
from typing import Self, assert_never

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.delivery import (
    DeliveryEvent,
    Part,
    SendConfirmed,
    SendDeferred,
    SendRefused,
    SendStarted,
    SendUnconfirmed,
)
from clawbus_common.text.i18n import tr

Outcome = SendConfirmed | SendDeferred | SendUnconfirmed | SendRefused


def next_part(outcome: Outcome) -> Part | None:
    """What to send next of the same reply, if anything."""
    part = outcome.part
    match outcome:
        case SendDeferred():
            return part
        case SendUnconfirmed() if not part.resend:
            return part.model_copy(update={"resend": True})
        case SendConfirmed() | SendUnconfirmed():
            following = part.model_copy(update={"index": part.index + 1, "resend": False})
            return following if following.index < part.count else None
        case SendRefused():
            return None
        case _:
            assert_never(outcome)


class DeliveryLog:
    """One chat's `control.delivery.*` subject. Its last event alone says where sending goes on."""

    def __init__(self, log: Log, subject: str, head: int, last: DeliveryEvent | None, at: datetime) -> None:
        self._log = log
        self._subject = subject
        self._head = head
        self._at = at
        self.last = last

    @classmethod
    async def open(cls, log: Log, chat: Address) -> Self:
        subject = subjects.delivery(chat)
        if not (last := await log.last(subject)):
            return cls(log, subject, 0, None, datetime.now(UTC))
        assert isinstance(last.event, DeliveryEvent)
        return cls(log, subject, last.seq, last.event, last.time)

    @property
    def pause_left(self) -> float:
        """Seconds until the chat may be written to. It is 0 if the clock has been set back past the pause's start."""
        now = datetime.now(UTC)
        if isinstance(self.last, SendDeferred) and self._at <= now < self.last.until:
            return (self.last.until - now).total_seconds()
        return 0

    async def append(self, event: DeliveryEvent, origin: Origin) -> None:
        """Raises `Conflict` if the record has grown since it was opened here."""
        record = await self._log.append(self._subject, event, origin, after=self._head)
        self._head, self._at, self.last = record.seq, record.time, event

    async def due(self, first: Part, origin: Origin) -> Part | None:
        """The part to send now of the reply that begins with `first`. `None` once the reply is done with."""
        if not self.last or self.last.part.reply_seq < first.reply_seq:
            return first
        if self.last.part.reply_seq > first.reply_seq:
            return None
        last = self.last
        if isinstance(last, SendStarted):
            last = SendUnconfirmed(part=last.part, reason=tr("Clawbus stopped before Telegram answered."))
            await self.append(last, origin)
        return next_part(last)
