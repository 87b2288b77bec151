"""Sends the replies on `out.telegram.*`: each chat in order, and the chats side by side."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from weakref import WeakValueDictionary

from opentelemetry.trace import SpanKind

from clawbus_common.bus.consumer import Consumer, Delivery
from clawbus_common.bus.lease import Lease
from clawbus_common.bus.log import BUS_ERRORS, Conflict
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import (
    Part,
    SendConfirmed,
    SendDeferred,
    SendRefused,
    SendStarted,
    SendUnconfirmed,
)
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import mark_failed, within
from clawbus_telegram.accounts import Accounts, Bot
from clawbus_telegram.api.failures import CallFailed, Failure, Moved, OutcomeUnknown, Refused, Unavailable
from clawbus_telegram.inbound.incoming import CHANNEL
from clawbus_telegram.inbound.moved_groups import record_move
from clawbus_telegram.outbound.delivery_log import DeliveryLog, Outcome
from clawbus_telegram.outbound.pacing import Pace
from clawbus_telegram.outbound.previews import Previews
from clawbus_telegram.outbound.progress import watch
from clawbus_telegram.outbound.sending import Outgoing, messages_of
from clawbus_telegram.outbound.status import Statuses
from clawbus_telegram.outbound.undelivered import mind_outcome

logger = logging.getLogger(__name__)

# A reply that waits stays unacknowledged, so any cap here would let one chat's backlog hold up the rest.
NO_CAP = -1
BUS_RETRY_SECONDS = 0.5
STOP_GRACE_SECONDS = 2.0


class Outbox:
    def __init__(self, service: Service, accounts: Accounts) -> None:
        self._service = service
        self._log = service.log
        self._accounts = accounts
        self._alerts = Alerts(service.config, service.log)
        self._pace = Pace(service.log)
        self._statuses = Statuses(service, accounts, self._pace)
        self._previews = Previews(service, accounts, self._pace)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._in_flight: dict[str, asyncio.Task[None]] = {}
        """By chat. A send outlives the lease, so that its outcome is still recorded when the bus is back."""

    async def run(self) -> None:
        try:
            await Lease(self._log, "telegram outbox").run(self._consume)
        finally:
            for send in self._in_flight.values():
                send.cancel()

    async def _consume(self) -> None:
        async def consume_replies() -> None:
            subject = f"out.{CHANNEL}.>"
            await Consumer(self._log, "channel-telegram", subject, self._handle, at_once=NO_CAP).run()

        try:
            # Under one lease, since statuses must know of the replies that they give way to.
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_despite_the_bus(lambda: watch(self._log, self._statuses, self._previews)))
                await _despite_the_bus(consume_replies)
        finally:
            # A send that is cut off would be repeated after the restart.
            if self._in_flight:
                await asyncio.wait(self._in_flight.values(), timeout=STOP_GRACE_SECONDS)

    async def _handle(self, delivery: Delivery) -> None:
        reply = delivery.record.event
        if isinstance(reply, ReplyReady):
            with self._pace.replying(reply.to):
                self._statuses.end(reply)
                await self._previews.end(reply)
                if reply.text.strip() or reply.file:
                    await self._catch_up(delivery.record, reply.to)

    async def _catch_up(self, wanted: Record, chat: Address) -> None:
        """The broker redelivers in any order, so first send whatever the chat is owed from before."""
        async with self._locks.setdefault(wanted.subject, asyncio.Lock()):
            while True:
                if earlier := self._in_flight.get(wanted.subject):
                    await asyncio.wait([earlier])
                ledger = await DeliveryLog.open(self._log, chat)
                with suppress(Conflict):
                    for record in await self._owed(ledger, wanted):
                        if isinstance(record.event, ReplyReady):
                            await self._deliver(ledger, record, record.event)
                    return

    async def _owed(self, ledger: DeliveryLog, wanted: Record) -> list[Record]:
        """From the reply that was last worked on, up to the wanted one, unless that has been erased."""
        owed = []
        after = ledger.last.part.reply_seq - 1 if ledger.last else 0
        async with aclosing(self._log.read(wanted.subject, after=after)) as records:
            async for record in records:
                if record.seq <= wanted.seq:
                    owed.append(record)
                if record.seq >= wanted.seq:
                    break
        return owed

    async def _deliver(self, ledger: DeliveryLog, record: Record, reply: ReplyReady) -> None:
        trouble = Failure(f"Sending to chat {reply.to.chat} of the Telegram account {reply.to.account!r}")
        if ledger.last and ledger.last.part.reply_seq >= record.seq:
            limit = ledger.last.part.limit
        else:
            limit = (await self._bot(reply.to, trouble, probe=False)).settings.text_chunk_limit
        messages = await messages_of(reply, record.seq, limit)
        first = Part(reply=reply.id, reply_seq=record.seq, count=len(messages), limit=limit)
        while messages and (part := await ledger.due(first, record.origin)):
            # The event loop's clock is coarse, and may wake a sleeper a moment early.
            while left := ledger.pause_left:
                await asyncio.sleep(left)
            failed = isinstance(ledger.last, SendDeferred | SendUnconfirmed)
            bot = await self._bot(reply.to, trouble, probe=failed)
            await self._statuses.make_way(reply.to)
            await self._pace.admit_reply(reply.to)
            if not await self._log.holds(record.seq):
                # Erased while it waited for Telegram or for its turn.
                erased = SendRefused(part=part, reason="Its session was forgotten.")
                await ledger.append(erased, record.origin)
                return
            send = self._send(ledger, bot, reply.to, part, messages[part.index], record.origin, trouble)
            await self._see_through(record.subject, asyncio.create_task(send))
            if part.resend and isinstance(ledger.last, SendUnconfirmed):
                await mind_outcome(self._alerts, reply, ledger.last)
        if ledger.last and ledger.last.part.reply_seq == record.seq:
            await mind_outcome(self._alerts, reply, ledger.last)

    async def _see_through(self, chat: str, send: asyncio.Task[None]) -> None:
        """Waits for a send, which goes on even if the caller is cancelled."""

        def forget(_: object) -> None:
            del self._in_flight[chat]
            # If nobody waits any more, the next delivery of the reply finds out from the ledger.
            if not send.cancelled():
                send.exception()

        self._in_flight[chat] = send
        send.add_done_callback(forget)
        await asyncio.wait([send])
        send.result()

    async def _bot(self, to: Address, trouble: Failure, *, probe: bool) -> Bot:
        """Waits for the account to be enabled and, with `probe`, for Telegram to answer it.

        Sitting an outage out on a harmless call keeps it from using up the one resend or filling the log.
        """
        while True:
            try:
                bot = self._accounts.bot(to.account)
                if probe:
                    await bot.api.me()
                return bot
            except CallFailed as failure:
                await asyncio.sleep(trouble.failed(str(failure), failure.retry_after))

    async def _send(
        self,
        ledger: DeliveryLog,
        bot: Bot,
        to: Address,
        part: Part,
        message: Outgoing,
        origin: Origin,
        trouble: Failure,
    ) -> None:
        attributes: dict[str, str | int] = {"messaging.system": CHANNEL, "clawbus.reply.part": part.index}
        with self._service.tracer.span("telegram send", origin.trace, attributes, SpanKind.CLIENT) as span:
            origin = within(span, origin)
            await ledger.append(SendStarted(part=part), origin)
            outcome = await _attempt(self._send_wherever_it_moved(message, bot, to), to, part, trouble)
            if not isinstance(outcome, SendConfirmed):
                mark_failed(span, outcome.type)
        while True:
            with suppress(*BUS_ERRORS):
                return await ledger.append(outcome, origin)
            await asyncio.sleep(BUS_RETRY_SECONDS)

    async def _send_wherever_it_moved(self, message: Outgoing, bot: Bot, to: Address) -> str:
        to = self._service.config.current.channels.current_address(to)
        try:
            return await message.send(self._log, bot, to)
        except Moved as move:
            # Unrecorded, the move is only learnt again from the next send.
            with suppress(*BUS_ERRORS):
                await record_move(self._service, to, move.new_chat)
            return await message.send(self._log, bot, to.model_copy(update={"chat": move.new_chat}))


async def _despite_the_bus(work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except* BUS_ERRORS:
            await asyncio.sleep(BUS_RETRY_SECONDS)


async def _attempt(sending: Awaitable[str], to: Address, part: Part, trouble: Failure) -> Outcome:
    try:
        message_id = await sending
    except Unavailable as failure:
        pause = timedelta(seconds=trouble.failed(str(failure), failure.retry_after))
        return SendDeferred(part=part, reason=str(failure), until=datetime.now(UTC) + pause)
    except OutcomeUnknown as failure:
        logger.warning("A message to Telegram chat %s may not have arrived. %s", to.chat, failure)
        return SendUnconfirmed(part=part, reason=str(failure))
    except Refused as failure:
        logger.warning("A reply to Telegram chat %s cannot be delivered. %s", to.chat, failure)
        return SendRefused(part=part, reason=str(failure))
    trouble.passed()
    return SendConfirmed(part=part, message_id=message_id)
