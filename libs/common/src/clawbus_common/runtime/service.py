"""What a service is handed, and how it shows that it is up."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from clawbus_common.bus.client import BusMessage
from clawbus_common.bus.connection import open_log
from clawbus_common.bus.high_water_mark import HighWaterMark
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_common.runtime.tracing import Tracer, otlp_endpoint
from clawbus_common.text.i18n import use_language

SERVICES = ("terminal-bridge", "router", "agent-runner", "memory", "channel-telegram")
BROKER_PATIENCE_SECONDS = 30
PING_SECONDS = 1.0


@dataclass(frozen=True)
class Service:
    """What each service's `serve` gets: its config, its log and its tracer."""

    name: str
    config: LiveConfig
    log: Log
    tracer: Tracer
    ready: asyncio.Event = field(default_factory=asyncio.Event)
    """The service sets this once it can do its work."""


@asynccontextmanager
async def connect(name: str, config: LiveConfig) -> AsyncIterator[Service]:
    """Connects a service to the bus, and answers pings for it once it is ready."""
    async with open_log(config, name, patience=BROKER_PATIENCE_SECONDS) as log, _measured(name, config, log):
        use_language(lambda: config.current.language)
        log.on_stored = partial(HighWaterMark(config.home).advance, name)
        service = Service(name, config, log, Tracer(name, config.environment))

        async def answer_ping(ping: BusMessage) -> None:
            await log.client.publish(ping.reply, b"ready")

        async def announce() -> None:
            await service.ready.wait()
            await log.client.subscribe(_ping_subject(name, here=False), cb=answer_ping)
            await log.client.subscribe(_ping_subject(name, here=True), cb=answer_ping)

        announcing = asyncio.create_task(announce())
        try:
            yield service
        finally:
            announcing.cancel()
            await asyncio.to_thread(service.tracer.shutdown)


@asynccontextmanager
async def _measured(name: str, config: LiveConfig, log: Log) -> AsyncIterator[None]:
    """Exports metrics for the length of a block, if an endpoint is set."""
    if not (endpoint := otlp_endpoint("metrics", config.environment)):
        yield
        return
    from clawbus_common.runtime.metrics import Metrics

    metrics = Metrics(name, endpoint, config.environment)
    log.on_append = metrics.count
    # One service reports all queues, so that a queue is still seen while its own service is away.
    measuring = asyncio.create_task(metrics.measure_queues(log)) if name == "router" else None
    try:
        yield
    finally:
        if measuring:
            measuring.cancel()
        await asyncio.to_thread(metrics.shutdown)


async def readiness(log: Log) -> dict[str, bool]:
    """Returns whether each service is ready, by name."""
    return dict(zip(SERVICES, await asyncio.gather(*(is_ready(log, name) for name in SERVICES)), strict=True))


async def is_ready(log: Log, name: str, *, here: bool = False) -> bool:
    """Whether some instance of a service can work now; with `here`, one on this host."""
    if not log.client.is_connected:
        return False
    try:
        await log.client.request(_ping_subject(name, here=here), timeout=PING_SECONDS)
    except BUS_ERRORS:
        return False
    return True


async def missing_for_a_turn(log: Log) -> list[str]:
    """Returns the services without which a message sent now would not be answered."""
    return [name for name in ("router", "agent-runner") if not await is_ready(log, name)]


def _ping_subject(name: str, *, here: bool) -> str:
    return f"ping.{name}.{subjects.token(socket.gethostname()) if here else 'any'}"
