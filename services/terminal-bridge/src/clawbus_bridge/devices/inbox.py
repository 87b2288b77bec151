"""The replies that a device has not heard yet. The log is the queue, and its record of deliveries the cursor."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import Part, SendConfirmed

RECHECK_SECONDS = 5
# A subscriber hears of an event just before it is stored.
LOOK_AFTER_SECONDS = (0, 0.005, 0.05)


class Inbox:
    def __init__(self, log: Log, chat: Address, deliver: Callable[[Record], None]) -> None:
        self._log = log
        self._chat = chat
        self._deliver = deliver
        self._after: int | None = None
        self._heard = deque[Record]()
        self._saving = asyncio.Lock()

    async def run(self) -> None:
        news = await self._log.client.subscribe(subjects.outbound(self._chat))
        try:
            while True:
                for pause in LOOK_AFTER_SECONDS:
                    await asyncio.sleep(pause)
                    with suppress(*BUS_ERRORS):
                        if await self._look():
                            break
                with suppress(TimeoutError):
                    await news.next_msg(timeout=RECHECK_SECONDS)
        finally:
            with suppress(*BUS_ERRORS):
                await news.unsubscribe()

    def heard(self, record: Record) -> None:
        """Call it in the order of delivery, and then `save`."""
        self._heard.append(record)

    async def save(self) -> None:
        async with self._saving:
            with suppress(*BUS_ERRORS):
                while self._heard:
                    record = self._heard[0]
                    assert isinstance(record.event, ReplyReady)
                    part = Part(reply=record.event.id, reply_seq=record.seq, count=1, limit=0)
                    sent = SendConfirmed(part=part, message_id="")
                    await self._log.append(subjects.delivery(self._chat), sent, record.origin)
                    self._heard.popleft()

    async def _look(self) -> bool:
        if self._after is None:
            last = await self._log.last(subjects.delivery(self._chat))
            self._after = last.event.part.reply_seq if last and isinstance(last.event, SendConfirmed) else 0
        before = self._after
        async for record in self._log.read(subjects.outbound(self._chat), after=before):
            self._after = record.seq
            if isinstance(record.event, ReplyReady):
                self._deliver(record)
        return self._after > before
