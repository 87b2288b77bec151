"""Durable work queues over the log. An unacknowledged delivery is the lease on its event."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from clawbus_common.bus.log import BUS_ERRORS, INERT, Log
from clawbus_common.events import subjects
from clawbus_common.events.codec import Record, UnreadableEvent

logger = logging.getLogger(__name__)

LEASE_SECONDS = 4.0
RENEW_SECONDS = 0.8
ACK_SECONDS = 0.1
RETRY_SECONDS = 0.5
UNREADABLE_RETRY_SECONDS = 60.0

RESTORED_UNTIL = "Restored until "
"""Starts a consumer's description. The old home may have worked on any event up to the sequence that follows."""

NEXT = "$JS.API.CONSUMER.MSG.NEXT"
PULL_BATCH = 64
# A pull lasts little longer than until the next one, so a frozen process soon gets no more events.
PULL = json.dumps({"batch": PULL_BATCH, "expires": 1_200_000_000}).encode()


@dataclass(frozen=True)
class Delivery:
    """One event, as a consumer hands it to its handler."""

    record: Record
    count: int
    """1 the first time. A crash of the broker can reset it, so it proves no first try."""
    is_restored: bool = False
    """The log has been restored or has lost its end since, so work on the event may have left no trace."""


class LeaseLost(Exception):
    """Another process holds the event now, so this one must neither acknowledge it nor hand it back."""


class NotYet(Exception):
    """A handler raises this to get its event again after `seconds`. Until then the event holds no worker."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


Handler = Callable[[Delivery], Awaitable[None]]


async def add_restored_consumer(
    log: Log,
    name: str,
    subject: str | None,
    ack_wait: float | None,
    at_once: int | None,
    *,
    done: int,
    head: int,
) -> None:
    """Makes a consumer that starts after `done`, and takes each event up to `head` for a second delivery."""
    await log.jetstream.add_consumer(
        subjects.STREAM,
        durable_name=name,
        filter_subject=subject,
        ack_wait=ack_wait,
        max_ack_pending=at_once,
        deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
        opt_start_seq=done + 1,
        description=f"{RESTORED_UNTIL}{head}",
    )


class Consumer:
    """Runs a handler for each event, as a task of its own, until it returns without an error.

    All processes that use one name share the work. With `at_once=1` they take the events strictly in order.
    """

    def __init__(self, log: Log, name: str, subject: str, handler: Handler, *, at_once: int) -> None:
        self._log = log
        self._handler = handler
        self._name = name
        self._config = api.ConsumerConfig(
            durable_name=name, filter_subject=subject, ack_wait=LEASE_SECONDS, max_ack_pending=at_once
        )
        self._leased: dict[int, Msg] = {}
        self._restored_until = 0

    async def run(self, started: Callable[[], None] = lambda: None) -> None:
        """Handles events until it is cancelled. `started` is called once the consumer exists."""
        with suppress(NotFoundError):
            # A restored consumer starts where the backup left it, and the broker lets nobody change that.
            known = (await self._log.jetstream.consumer_info(subjects.STREAM, self._name)).config
            self._config.deliver_policy = known.deliver_policy
            self._config.opt_start_seq = known.opt_start_seq
            self._config.description = known.description
            self._restored_until = int((known.description or "0").removeprefix(RESTORED_UNTIL))
        await self._log.jetstream.add_consumer(subjects.STREAM, self._config)
        client = self._log.client
        inbox = client.new_inbox()
        subscription = await client.subscribe(inbox)

        async def pull() -> None:
            # The client's own `fetch` costs a round trip for each event, or waits for a full batch.
            if client.is_connected:
                await client.publish(f"{NEXT}.{subjects.STREAM}.{self._name}", PULL, reply=inbox)

        async def keep_alive() -> None:
            while True:
                with suppress(*BUS_ERRORS):
                    await pull()
                    for message in list(self._leased.values()):
                        await client.call(message.in_progress)
                await asyncio.sleep(RENEW_SECONDS)

        started()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(keep_alive())
                taken = 0
                async for message in subscription.messages:
                    if not message.reply:
                        continue  # A pull has expired.
                    seq = message.metadata.sequence.stream
                    if INERT in (message.headers or ()):
                        with suppress(*BUS_ERRORS):
                            await client.call(message.ack)
                    else:
                        if seq not in self._leased:
                            tasks.create_task(self._handle(seq, message))
                        self._leased[seq] = message
                    taken += 1
                    if taken % (PULL_BATCH // 2) == 0:
                        with suppress(*BUS_ERRORS):
                            await pull()
                raise ConnectionError("The connection to the bus was closed.")
        finally:
            await client.unsubscribe(subscription)
            with suppress(*BUS_ERRORS):
                for message in self._leased.values():
                    await client.call(message.nak)

    async def _handle(self, seq: int, message: Msg) -> None:
        """Runs the handler, then acknowledges the event or hands it back to be tried again."""
        retry_in: float | None = None
        try:
            record = await self._log.decode(seq, message.subject, message.data)
            is_restored = seq <= self._restored_until
            await self._handler(Delivery(record, message.metadata.num_delivered + is_restored, is_restored))
        except LeaseLost:
            del self._leased[seq]
            return
        except NotYet as wait:
            retry_in = wait.seconds
        except UnreadableEvent as error:
            logger.error("%s", error)
            retry_in = UNREADABLE_RETRY_SECONDS
        except BUS_ERRORS as error:
            logger.warning("%s will try event %d again; the bus said: %r", self._name, seq, error)
            retry_in = RETRY_SECONDS
        except Exception:
            logger.exception("%s failed on event %d and will try it again", self._name, seq)
            retry_in = min(RETRY_SECONDS * message.metadata.num_delivered, 30)
        # Each write wakes the broker, so acknowledgements leave together, unless the next event waits for one.
        if retry_in is None and self._config.max_ack_pending != 1:
            await asyncio.sleep(ACK_SECONDS - time.monotonic() % ACK_SECONDS)
        latest = self._leased.pop(seq)
        with suppress(*BUS_ERRORS):
            if retry_in is None:
                await self._log.client.call(latest.ack)
            else:
                await self._log.client.call(latest.nak, delay=retry_in)
