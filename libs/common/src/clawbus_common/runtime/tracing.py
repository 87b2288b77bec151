"""One message is one trace. Spans carry ids, names and counts, and never text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.re import parse_env_headers

from clawbus_common.events.base import Origin

if TYPE_CHECKING:
    from requests import Session

PROPAGATOR = TraceContextTextMapPropagator()
EXPORT_DELAY_MS = 1000
EXPORT_TIMEOUT_SECONDS = 2


def otlp_endpoint(signal: Literal["traces", "metrics"], environment: Mapping[str, str]) -> str | None:
    """Returns where to export a signal, if anywhere. The SDK's own look-up would miss the home's `.env`."""
    if environment.get(f"OTEL_{signal.upper()}_EXPORTER") == "none":
        return None
    base = environment.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    own = environment.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
    return own or (base and f"{base.rstrip('/')}/v1/{signal}")


def otlp_headers(environment: Mapping[str, str]) -> dict[str, str]:
    return dict(parse_env_headers(environment.get("OTEL_EXPORTER_OTLP_HEADERS", ""), liberal=True))


def otlp_session(endpoint: str) -> "Session | None":
    """Returns a session that takes no proxy, for a collector on this machine or in its Compose stack."""
    from requests import Session

    url = urlsplit(endpoint)
    host = url.hostname or ""
    if url.scheme != "http" or ("." in host and host not in ("127.0.0.1", "host.docker.internal")):
        return None
    session = Session()
    session.trust_env = False
    return session


class Tracer:
    """Makes spans. Each service has its own, so that it keeps its `service.name` when all share a process."""

    def __init__(self, service: str, environment: Mapping[str, str]) -> None:
        endpoint = otlp_endpoint("traces", environment)
        self._provider = TracerProvider(
            # With nowhere to send spans, only their ids are made.
            sampler=ALWAYS_ON if endpoint else ALWAYS_OFF,
            resource=Resource.create({"service.name": service, "service.namespace": "clawbus"}),
            shutdown_on_exit=False,
        )
        if endpoint:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            exporter = OTLPSpanExporter(
                endpoint,
                headers=otlp_headers(environment),
                timeout=EXPORT_TIMEOUT_SECONDS,
                session=otlp_session(endpoint),
            )
            self._provider.add_span_processor(
                BatchSpanProcessor(exporter, schedule_delay_millis=EXPORT_DELAY_MS)
            )
        self._tracer = self._provider.get_tracer("clawbus")

    @contextmanager
    def span(
        self,
        name: str,
        parent: str | None,
        attributes: Mapping[str, str | int] | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Iterator[Span]:
        """Runs a block in a span. `parent` is a `traceparent`; without one the span starts a new trace."""
        context = PROPAGATOR.extract({"traceparent": parent} if parent else {})
        span = self._tracer.start_span(name, context, kind, attributes)
        try:
            yield span
        except Exception as error:
            # The exception's own message may quote a user or a secret.
            mark_failed(span, type(error).__name__)
            raise
        finally:
            span.end()

    def shutdown(self) -> None:
        self._provider.shutdown()


def mark_failed(span: Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


def within(span: Span, origin: Origin) -> Origin:
    """Returns the origin for an event that happened in this span."""
    carrier: dict[str, str] = {}
    PROPAGATOR.inject(carrier, trace.set_span_in_context(span))
    return origin.model_copy(update={"trace": carrier.get("traceparent")})
