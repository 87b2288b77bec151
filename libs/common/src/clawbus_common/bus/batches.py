"""Reads many events at once, through a consumer that lasts for one read."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import NamedTuple

from nats.aio.msg import Msg
from nats.js import api

from clawbus_common.bus.client import BUS_ERRORS, BusClient
from clawbus_common.events import subjects

READ_BATCH = 256
BATCH_SECONDS = 1
SHORT_ACK_TOKENS = 9
"""In `$JS.ACK.<stream>.<consumer>.<tries>.<stream seq>.<consumer seq>.<time>.<pending>`."""


class StoredEvent(NamedTuple):
    """An event's bytes, for `Log.decode`."""

    seq: int
    subject: str
    data: bytes


async def read_in_batches(client: BusClient, subject: str, after: int) -> AsyncGenerator[StoredEvent]:
    """Yields the subject's events after a sequence.

    It leaves no gap, but may end early, as when events are erased meanwhile or the broker restarts.
    """
    jetstream = client.jetstream()
    consumer = await jetstream.add_consumer(
        subjects.STREAM,
        filter_subject=None if subject == subjects.EVERYTHING else subject,
        deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
        opt_start_seq=after + 1,
        ack_policy=api.AckPolicy.NONE,
        inactive_threshold=300,
        mem_storage=True,
        num_replicas=1,
    )
    try:
        total, count = consumer.num_pending or 0, 0
        while count < total:
            messages = await _pull(client, consumer.name, min(total - count, READ_BATCH))
            if not messages:
                return
            for message in messages:
                count += 1
                seq, delivered = _position(message)
                if delivered != count:
                    return
                yield StoredEvent(seq, message.subject, message.data)
    finally:
        with suppress(*BUS_ERRORS):
            await jetstream.delete_consumer(subjects.STREAM, consumer.name)


async def _pull(client: BusClient, consumer: str | None, count: int) -> list[Msg]:
    """Fetches one batch. nats-py's `fetch` makes two tasks for each message, which costs more than decoding it."""
    messages: list[Msg] = []
    complete = asyncio.Event()

    async def take(message: Msg) -> None:
        # One without a reply subject is the broker's word that no more will come.
        if message.reply:
            messages.append(message)
        if not message.reply or len(messages) == count:
            complete.set()

    inbox = client.new_inbox()
    async with client.subscribed(inbox, take):
        request = json.dumps({"batch": count, "expires": BATCH_SECONDS * 10**9}).encode()
        subject = f"{api.DEFAULT_PREFIX}.CONSUMER.MSG.NEXT.{subjects.STREAM}.{consumer}"
        await client.publish(subject, request, reply=inbox)
        with suppress(TimeoutError):
            async with asyncio.timeout(BATCH_SECONDS):
                await complete.wait()
    return messages


def _position(message: Msg) -> tuple[int, int]:
    """Returns a message's sequence in the stream and in the consumer, more cheaply than `metadata` does."""
    tokens = message.reply.split(".")
    if len(tokens) == SHORT_ACK_TOKENS:
        return int(tokens[5]), int(tokens[6])
    return message.metadata.sequence.stream, message.metadata.sequence.consumer
