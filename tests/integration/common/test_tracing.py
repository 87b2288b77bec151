from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.fakes.provider import API_KEY, Failure, call
from tests.support.harness import TOKEN, free_port, until


async def test_one_message_is_one_trace_with_no_text_or_secret(clawbus):
    bodies, spans = [], []

    async def collect(request):
        bodies.append(await request.read())
        for resource in ExportTraceServiceRequest.FromString(bodies[-1]).resource_spans:
            (service,) = (
                a.value.string_value for a in resource.resource.attributes if a.key == "service.name"
            )
            spans.extend((service, span) for scope in resource.scope_spans for span in scope.spans)
        return web.Response()

    app, port = web.Application(), free_port()
    app.router.add_post("/v1/traces", collect)
    collector = web.AppRunner(app)
    await collector.setup()
    await web.TCPSite(collector, "127.0.0.1", port).start()
    clawbus.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
    # A collector that is nearby is reached without the proxy.
    clawbus.env["HTTP_PROXY"] = f"http://127.0.0.1:{free_port()}"
    try:
        await clawbus.start()
        failure = Failure(500, '{"error": {"message": "private error"}}')
        clawbus.provider.play(failure, call("read", path="private-path"), "private answer")
        await clawbus.ask("private question", user="private-user")
        (trace_id,) = {record.origin.trace_id for record in await clawbus.records()}
        await until(lambda: "memory" in dict(spans))
        await clawbus.stop()
    finally:
        await collector.cleanup()

    assert {span.trace_id.hex() for _, span in spans} == {trace_id}
    assert set(dict(spans)) == {"terminal-bridge", "router", "agent-runner", "memory"}
    assert {span.parent_span_id for _, span in spans} - {span.span_id for _, span in spans} == {b""}
    attributes = {span.name: {a.key: a.value for a in span.attributes} for _, span in spans}
    assert attributes["chat main"]["gen_ai.request.model"].string_value == "main"
    assert attributes["chat main"]["gen_ai.usage.input_tokens"].int_value == 10
    assert attributes["execute_tool read"]["gen_ai.tool.name"].string_value == "read"
    assert not any(word.encode() in body for body in bodies for word in ("private", TOKEN, API_KEY))
