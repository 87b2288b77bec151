"""Turns, tokens, failures and lag over OTLP. Imported only where an endpoint is set.

A process counts the events that it stored itself, so work that is tried twice counts once.
"""

import asyncio
import logging
import uuid
from collections.abc import Mapping

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from clawbus_common.bus.consumer_lag import queues
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events.codec import Event
from clawbus_common.events.delivery import SendRefused
from clawbus_common.events.money import MoneySettled
from clawbus_common.events.session import ModelFailed, RequestAbandoned, ToolFinished, TurnEnded
from clawbus_common.runtime.tracing import EXPORT_TIMEOUT_SECONDS, otlp_headers, otlp_session
from clawbus_common.text.i18n import tr

logger = logging.getLogger(__name__)

EXPORT_INTERVAL_MS = 10_000


class Metrics:
    """One service's counters and gauges, and their exporter."""

    def __init__(self, service: str, endpoint: str, environment: Mapping[str, str]) -> None:
        interval = environment.get("OTEL_METRIC_EXPORT_INTERVAL", str(EXPORT_INTERVAL_MS))
        if not interval.isdecimal() or not int(interval):
            raise ClawbusError(
                tr("OTEL_METRIC_EXPORT_INTERVAL must be a number of milliseconds, such as 10000.")
            )
        self._seconds = int(interval) / 1000
        exporter = OTLPMetricExporter(
            endpoint,
            headers=otlp_headers(environment),
            timeout=EXPORT_TIMEOUT_SECONDS,
            session=otlp_session(endpoint),
        )
        # Each runner has totals of its own, which a backend tells apart by the instance.
        names = {
            "service.name": service,
            "service.namespace": "clawbus",
            "service.instance.id": str(uuid.uuid4()),
        }
        self._provider = MeterProvider(
            [PeriodicExportingMetricReader(exporter, int(interval))],
            Resource.create(names),
            shutdown_on_exit=False,
        )
        meter = self._provider.get_meter("clawbus")
        self._turns = meter.create_counter("clawbus.turns", "{turn}", "Turns that have ended.")
        self._tokens = meter.create_counter("clawbus.tokens", "{token}", "Tokens of every model call.")
        self._cost = meter.create_counter("clawbus.cost", "{USD}", "What calls with a known price cost.")
        self._failures = meter.create_counter("clawbus.failures", "{failure}", "Steps that failed.")
        self._lag = meter.create_gauge("clawbus.queue.lag", "s", "The age of the oldest event that waits.")
        self._waiting = meter.create_gauge(
            "clawbus.queue.waiting", "{event}", "Events that nobody has taken."
        )

    def count(self, event: Event) -> None:
        """Adds a stored event to the counters that it bears on."""
        match event:
            case TurnEnded(reply=reply):
                self._turns.add(1, {"outcome": reply.failure or "ok", "channel": reply.to.channel})
                if reply.failure:
                    self._failed("turn", reply.failure)
            case MoneySettled(charge=charge, usage=usage):
                call = {"gen_ai.agent.id": charge.agent_id, "gen_ai.request.model": charge.model}
                self._tokens.add(usage.input_tokens, call | {"gen_ai.token.type": "input"})
                self._tokens.add(usage.output_tokens, call | {"gen_ai.token.type": "output"})
                self._cost.add(charge.usd or 0, call)
            case ModelFailed():
                self._failed("model", event.fault)
            case ToolFinished(outcome="error" | "unknown"):
                self._failed("tool", event.outcome)
            case RequestAbandoned():
                self._failed("runner", "abandoned")
            case SendRefused():
                self._failed("delivery", "undeliverable")

    async def measure_queues(self, log: Log) -> None:
        """Updates the gauges of every consumer's backlog until it is cancelled."""
        while True:
            try:
                for queue in await queues(log):
                    self._lag.set(queue.lag_seconds, {"queue": queue.name})
                    self._waiting.set(queue.waiting, {"queue": queue.name})
            except (*BUS_ERRORS, ClawbusError) as error:
                logger.debug("The queues could not be measured: %r", error)
            await asyncio.sleep(self._seconds)

    def shutdown(self) -> None:
        self._provider.shutdown()

    def _failed(self, step: str, cause: str) -> None:
        self._failures.add(1, {"step": step, "error.type": cause})
