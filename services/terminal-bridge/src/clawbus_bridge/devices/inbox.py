"""The replies that a device has not heard yet. The log is the queue, and its record of deliveries the cursor."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from clawbus_common.bus.client import BusMessage
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import Part, SendConfirmed

RECHECK_SECONDS = 5
# A subscriber hears of an event just before it is stored.
READ_AFTER_SECONDS = (0, 0.005, 0.05)


class ReplyQueue:
    """Passes a device's replies to `deliver`, starting after the last one that it heard."""

    def __init__(self, log: Log, chat: Address, deliver: Callable[[Record], None]) -> None:
        self._log = log
        self._chat = chat
        self._deliver = deliver
        self._after: int | None = None
        self._heard = deque[Record]()
        self._saving = asyncio.Lock()

    async def run(self) -> None:
        published = asyncio.Event()

        async def notice(_: BusMessage) -> None:
            published.set()

        async with self._log.client.subscribed(subjects.outbound(self._chat), notice):
            while True:
                published.clear()
                for pause in READ_AFTER_SECONDS:
                    await asyncio.sleep(pause)
                    with suppress(*BUS_ERRORS):
                        if await self._read_new():
                            break
                with suppress(TimeoutError):
                    async with asyncio.timeout(RECHECK_SECONDS):
                        await published.wait()

    def heard(self, record: Record) -> None:
        """Notes that a reply was heard. Call it in the order of delivery, and then `save`."""
        self._heard.append(record)

    async def save(self) -> None:
        """Records the heard replies in the log. What a bus error leaves is saved the next time."""
        async with self._saving:
            with suppress(*BUS_ERRORS):
                while self._heard:
                    record = self._heard[0]
                    assert isinstance(record.event, ReplyReady)
                    part = Part(reply=record.event.id, reply_seq=record.seq, count=1, limit=0)
                    sent = SendConfirmed(part=part, message_id="")
                    await self._log.append(subjects.delivery(self._chat), sent, record.origin)
                    self._heard.popleft()

    async def _read_new(self) -> bool:
        """Delivers the replies that are new, and returns whether there were any."""
        if self._after is None:
            last = await self._log.last(subjects.delivery(self._chat))
            self._after = last.event.part.reply_seq if last and isinstance(last.event, SendConfirmed) else 0
        before = self._after
        async for record in self._log.read(subjects.outbound(self._chat), after=before):
            self._after = record.seq
            if isinstance(record.event, ReplyReady):
                self._deliver(record)
        return self._after > before
