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
from clawbus_common.text.i18n import tr
from clawbus_telegram import CHANNEL
from clawbus_telegram.accounts import Accounts, RunningBot
from clawbus_telegram.api.failures import Backoff, CallFailed, Moved, OutcomeUnknown, Refused, Unavailable
from clawbus_telegram.moved_groups import record_move
from clawbus_telegram.outbound.delivery_log import DeliveryLog, Outcome
from clawbus_telegram.outbound.diverting import divert_if_exposed
from clawbus_telegram.outbound.pacing import RateLimiter
from clawbus_telegram.outbound.previews import Previews
from clawbus_telegram.outbound.progress import watch
from clawbus_telegram.outbound.sending import OutgoingMessage, messages_of
from clawbus_telegram.outbound.status import Statuses
from clawbus_telegram.outbound.undelivered import report_outcome

logger = logging.getLogger(__name__)

# A reply that waits stays unacknowledged, so any cap here would let one chat's backlog hold up the rest.
NO_CAP = -1
BUS_RETRY_SECONDS = 0.5
STOP_GRACE_SECONDS = 2.0


class Outbox:
    """Delivers replies at least once. A lease keeps it to one process at a time."""

    def __init__(self, service: Service, accounts: Accounts) -> None:
        self._service = service
        self._log = service.log
        self._accounts = accounts
        self._alerts = Alerts(service.config, service.log)
        self._limiter = RateLimiter(service.log)
        self._statuses = Statuses(service, accounts, self._limiter)
        self._previews = Previews(service, accounts, self._limiter)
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

        guard = self._accounts.guard
        try:
            # Under one lease, since statuses must know of the replies that they give way to.
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(
                    _retry_on_bus_errors(lambda: watch(self._log, guard, self._statuses, self._previews))
                )
                tasks.create_task(guard.watch())
                await _retry_on_bus_errors(consume_replies)
        finally:
            # A send that is cut off would be repeated after the restart.
            if self._in_flight:
                await asyncio.wait(self._in_flight.values(), timeout=STOP_GRACE_SECONDS)

    async def _handle(self, delivery: Delivery) -> None:
        reply = delivery.record.event
        if isinstance(reply, ReplyReady):
            with self._limiter.replying(reply.to):
                self._statuses.end(reply)
                await self._previews.end(reply)
                if reply.text.strip() or reply.file:
                    await self._catch_up(delivery.record, reply.to)

    async def _catch_up(self, wanted: Record, chat: Address) -> None:
        """Sends a reply, after whatever the chat is owed from before, since the broker redelivers in any order."""
        async with self._locks.setdefault(wanted.subject, asyncio.Lock()):
            while True:
                if earlier := self._in_flight.get(wanted.subject):
                    await asyncio.wait([earlier])
                deliveries = await DeliveryLog.open(self._log, chat)
                with suppress(Conflict):
                    for record in await self._owed(deliveries, wanted):
                        if isinstance(record.event, ReplyReady):
                            await self._deliver(deliveries, record, record.event)
                    return

    async def _owed(self, deliveries: DeliveryLog, wanted: Record) -> list[Record]:
        """Returns the replies from the one last worked on up to the wanted one, unless that has been erased."""
        owed = []
        after = deliveries.last.part.reply_seq - 1 if deliveries.last else 0
        async with aclosing(self._log.read(wanted.subject, after=after)) as records:
            async for record in records:
                if record.seq <= wanted.seq:
                    owed.append(record)
                if record.seq >= wanted.seq:
                    break
        return owed

    async def _deliver(self, deliveries: DeliveryLog, record: Record, reply: ReplyReady) -> None:
        """Sends the parts of one reply that have not gone out yet."""
        backoff = Backoff(f"Sending to chat {reply.to.chat} of the Telegram account {reply.to.account!r}")
        if deliveries.last and deliveries.last.part.reply_seq >= record.seq:
            limit = deliveries.last.part.limit
        else:
            limit = (await self._bot(reply.to, backoff, probe=False)).settings.text_chunk_limit
        messages = await messages_of(reply, record.seq, limit)
        first = Part(reply=reply.id, reply_seq=record.seq, count=len(messages), limit=limit)
        while messages and (part := await deliveries.due(first, record.origin)):
            # The event loop's clock is coarse, and may wake a sleeper a moment early.
            while left := deliveries.pause_left:
                await asyncio.sleep(left)
            failed = isinstance(deliveries.last, SendDeferred | SendUnconfirmed)
            bot = await self._bot(reply.to, backoff, probe=failed)
            await self._statuses.wait_for_posting(reply.to)
            await self._limiter.admit_reply(reply.to)
            try:
                is_diverted = await divert_if_exposed(self._service, self._accounts.guard, record, reply)
            except CallFailed as failure:
                await asyncio.sleep(backoff.failed(str(failure), failure.retry_after))
                continue
            if is_diverted:
                reason = tr(
                    "The group does not count as the owner's own now, so it went to the owner instead."
                )
                await deliveries.append(SendRefused(part=part, reason=reason), record.origin)
                return
            if not await self._log.holds(record.seq):
                # Erased while it waited for Telegram or for its turn.
                erased = SendRefused(part=part, reason=tr("Its session was forgotten."))
                await deliveries.append(erased, record.origin)
                return
            send = self._send(deliveries, bot, reply.to, part, messages[part.index], record.origin, backoff)
            await self._await_shielded(record.subject, asyncio.create_task(send))
            if part.resend and isinstance(deliveries.last, SendUnconfirmed):
                await report_outcome(self._alerts, reply, deliveries.last)
        if deliveries.last and deliveries.last.part.reply_seq == record.seq:
            await report_outcome(self._alerts, reply, deliveries.last)

    async def _await_shielded(self, chat: str, send: asyncio.Task[None]) -> None:
        """Waits for a send, which goes on even if the caller is cancelled."""

        def forget(_: object) -> None:
            del self._in_flight[chat]
            # If nobody waits any more, the next delivery of the reply finds out from the delivery log.
            if not send.cancelled():
                send.exception()

        self._in_flight[chat] = send
        send.add_done_callback(forget)
        await asyncio.wait([send])
        send.result()

    async def _bot(self, to: Address, backoff: Backoff, *, probe: bool) -> RunningBot:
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
                await asyncio.sleep(backoff.failed(str(failure), failure.retry_after))

    async def _send(
        self,
        deliveries: DeliveryLog,
        bot: RunningBot,
        to: Address,
        part: Part,
        message: OutgoingMessage,
        origin: Origin,
        backoff: Backoff,
    ) -> None:
        """Sends one part, and records its start and its outcome."""
        attributes: dict[str, str | int] = {"messaging.system": CHANNEL, "clawbus.reply.part": part.index}
        with self._service.tracer.span("telegram send", origin.trace, attributes, SpanKind.CLIENT) as span:
            origin = within(span, origin)
            await deliveries.append(SendStarted(part=part), origin)
            outcome = await _attempt(self._send_wherever_it_moved(message, bot, to), to, part, backoff)
            if not isinstance(outcome, SendConfirmed):
                mark_failed(span, outcome.type)
        while True:
            with suppress(*BUS_ERRORS):
                return await deliveries.append(outcome, origin)
            await asyncio.sleep(BUS_RETRY_SECONDS)

    async def _send_wherever_it_moved(self, message: OutgoingMessage, bot: RunningBot, to: Address) -> str:
        to = self._service.config.current.channels.current_address(to)
        try:
            return await message.send(self._log, bot, to)
        except Moved as move:
            # Unrecorded, the move is only learnt again from the next send.
            with suppress(*BUS_ERRORS):
                await record_move(self._service, to, move.new_chat)
            return await message.send(self._log, bot, to.model_copy(update={"chat": move.new_chat}))


async def _retry_on_bus_errors(work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except* BUS_ERRORS:
            await asyncio.sleep(BUS_RETRY_SECONDS)


async def _attempt(sending: Awaitable[str], to: Address, part: Part, backoff: Backoff) -> Outcome:
    """Awaits a send, and returns the event that records how it ended."""
    try:
        message_id = await sending
    except Unavailable as failure:
        pause = timedelta(seconds=backoff.failed(str(failure), failure.retry_after))
        return SendDeferred(part=part, reason=str(failure), until=datetime.now(UTC) + pause)
    except OutcomeUnknown as failure:
        logger.warning("A message to Telegram chat %s may not have arrived. %s", to.chat, failure)
        return SendUnconfirmed(part=part, reason=str(failure))
    except Refused as failure:
        logger.warning("A reply to Telegram chat %s cannot be delivered. %s", to.chat, failure)
        return SendRefused(part=part, reason=str(failure))
    backoff.succeeded()
    return SendConfirmed(part=part, message_id=message_id)
