"""What the broker knows about its streams and their durable consumers."""

from contextlib import suppress
from dataclasses import dataclass

from nats.js import api
from nats.js.errors import NotFoundError

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects


@dataclass(frozen=True)
class StreamDetails:
    messages: int
    first_seq: int
    last_seq: int
    consumers: int
    replicas: int
    in_memory: bool


@dataclass(frozen=True)
class ConsumerDetails:
    name: str
    subject: str | None
    """Unset if it takes every event."""
    ack_wait: float | None
    at_once: int | None
    start: int
    """The first sequence that it was made to deliver."""
    delivered: int
    """The highest sequence that it has delivered."""
    acknowledged: int
    """Every event up to this sequence is done."""
    waiting: int
    """How many events nobody has taken."""
    working: int
    """How many are taken and not yet acknowledged."""


async def stream_details(log: Log, stream: str = subjects.STREAM) -> StreamDetails:
    info = await log.jetstream.stream_info(stream)
    return StreamDetails(
        messages=info.state.messages,
        first_seq=info.state.first_seq,
        last_seq=info.state.last_seq,
        consumers=info.state.consumer_count,
        replicas=info.config.num_replicas or 1,
        in_memory=info.config.storage != api.StorageType.FILE,
    )


async def durable_consumers(log: Log) -> list[ConsumerDetails]:
    """Lists the services' consumers of the log, without those that last for one read."""
    return [
        ConsumerDetails(
            name=info.name,
            subject=info.config.filter_subject,
            ack_wait=info.config.ack_wait,
            at_once=info.config.max_ack_pending,
            start=info.config.opt_start_seq or 1,
            delivered=info.delivered.stream_seq if info.delivered else 0,
            acknowledged=info.ack_floor.stream_seq if info.ack_floor else 0,
            waiting=info.num_pending or 0,
            working=info.num_ack_pending or 0,
        )
        for info in await log.jetstream.consumers_info(subjects.STREAM)
        if info.config.durable_name
    ]


async def delete_consumer(log: Log, name: str) -> None:
    """Deletes a consumer of the log, if it is there."""
    with suppress(NotFoundError):
        await log.jetstream.delete_consumer(subjects.STREAM, name)


async def delete_stream(log: Log, stream: str) -> None:
    await log.jetstream.delete_stream(stream)
