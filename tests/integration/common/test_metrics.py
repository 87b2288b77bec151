import subprocess
import sys

from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from tests.fakes.provider import API_KEY, Failure, call
from tests.support.harness import TOKEN, until


async def test_turns_tokens_failures_and_lag_are_exported_without_text(clawbus):
    bodies, points = [], {}

    async def collect(request):
        assert request.headers["x-team"] == "home"
        bodies.append(await request.read())
        for resource in ExportMetricsServiceRequest.FromString(bodies[-1]).resource_metrics:
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                for point in getattr(metric, metric.WhichOneof("data")).data_points:
                    labels = frozenset(a.value.string_value for a in point.attributes)
                    points[metric.name, labels] = point.as_int or point.as_double
        return web.Response()

    def total(name, *labels):
        return sum(value for key, value in points.items() if key[0] == name and key[1] >= set(labels))

    app = web.Application()
    app.router.add_post("/v1/metrics", collect)
    async with Server(app) as collector:
        clawbus.home.env_file.write_text(
            f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.make_url('/')}\nOTEL_TRACES_EXPORTER=none\n"
            "OTEL_EXPORTER_OTLP_HEADERS=x-team=home\nOTEL_METRIC_EXPORT_INTERVAL=200\n"
        )
        await clawbus.start()
        clawbus.provider.play(call("read", path="private-path"), "private answer", Failure(402))
        await clawbus.ask("private question", user="private-user")
        await clawbus.post("private too")
        await until(lambda: any(name == "clawbus.queue.lag" for name, _ in points))
        assert await clawbus.stop() == 0

    assert (total("clawbus.turns", "ok"), total("clawbus.turns", "model")) == (1, 1)
    assert total("clawbus.tokens", "input", "main", "fake/main") == 20
    assert [total("clawbus.failures", step) for step in ("tool", "turn", "unusable")] == [1, 1, 1]
    assert not any(word.encode() in body for body in bodies for word in ("private", TOKEN, API_KEY))


def test_the_metrics_library_is_not_loaded_with_the_gateway():
    code = "import sys, clawbus.host.supervisor; print([m for m in sys.modules if 'sdk.metrics' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
