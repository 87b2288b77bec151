"""How far each service's consumer is behind the log."""

from contextlib import aclosing
from datetime import UTC, datetime

from clawbus_common.bus.log import Log
from clawbus_common.bus.streams import durable_consumers
from clawbus_common.events import subjects
from clawbus_common.events.base import Frozen


class ConsumerLag(Frozen):
    name: str
    waiting: int
    working: int
    lag_seconds: float
    """The age of the oldest event that nobody has taken."""


async def queues(log: Log) -> list[ConsumerLag]:
    """Measures the backlog of each durable consumer."""
    found = []
    for consumer in await durable_consumers(log):
        waiting, lag = 0, 0.0
        if consumer.waiting:
            unread = log.read(consumer.subject or subjects.EVERYTHING, after=consumer.delivered)
            async with aclosing(unread) as records:
                if oldest := await anext(records, None):
                    waiting, lag = consumer.waiting, (datetime.now(UTC) - oldest.time).total_seconds()
        found.append(
            ConsumerLag(
                name=consumer.name, waiting=waiting, working=consumer.working, lag_seconds=max(lag, 0)
            )
        )
    return found
