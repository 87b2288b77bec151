"""How far each service's consumer is behind the log."""

from contextlib import aclosing
from datetime import UTC, datetime

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Frozen


class Queue(Frozen):
    name: str
    waiting: int
    working: int
    lag_seconds: float
    """The age of the oldest event that nobody has taken."""


async def queues(log: Log) -> list[Queue]:
    found = []
    for consumer in await log.jetstream.consumers_info(subjects.STREAM):
        if not consumer.config.durable_name:
            continue
        waiting, lag = 0, 0.0
        if consumer.num_pending and consumer.delivered:
            subject = consumer.config.filter_subject or subjects.EVERYTHING
            async with aclosing(log.read(subject, after=consumer.delivered.stream_seq)) as records:
                if oldest := await anext(records, None):
                    waiting, lag = consumer.num_pending, (datetime.now(UTC) - oldest.time).total_seconds()
        working = consumer.num_ack_pending or 0
        found.append(Queue(name=consumer.name, waiting=waiting, working=working, lag_seconds=max(lag, 0)))
    return found
