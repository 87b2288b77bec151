"""channel-telegram as a process of its own, as under Compose."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from clawbus_common.events import subjects
from clawbus_common.events.channel import ReplyReady
from tests.support.harness import until


@pytest.fixture
async def host(clawbus):
    await clawbus.start_broker()
    return clawbus


async def test_a_second_process_stands_by_and_takes_over_from_a_killed_one(host, channel, bot):
    first = await host.start_service("channel-telegram")
    await bot.polling()
    await channel.reply(42, "from the first")
    await channel.outcomes(42, 1)
    await host.start_service("channel-telegram")
    await until(lambda: channel.output.count("Starting the Telegram account") == 2)
    # At a chat's pace, these take longer than a lease lasts.
    texts = [f"reply {number}" for number in range(9)]
    await channel.reply(42, *texts)
    await channel.outcomes(42, 10)
    assert sum(call.method == "getMe" for call in bot.calls) == 1

    first.kill()
    await channel.reply(42, "from the second")
    bot.say(42, "anyone?")

    assert await bot.texts(42, 11) == ["from the first", *texts, "from the second"]
    assert [message.text for message in await channel.stored(42)] == ["anyone?"]
    assert bot.conflicts == 0


async def test_receiving_and_sending_are_spans_of_one_trace_without_text(host, channel, bot):
    exports = []

    async def collect(request):
        exports.append(await request.read())
        return web.Response()

    def spans():
        batches = [ExportTraceServiceRequest.FromString(body).resource_spans for body in exports]
        return {s.name: s for batch in batches for r in batch for scope in r.scope_spans for s in scope.spans}

    collector = web.Application()
    collector.router.add_post("/v1/traces", collect)
    async with Server(collector) as server, host.log() as log:
        host.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = str(server.make_url("/"))
        await host.start_service("channel-telegram")
        bot.say(42, "a private question")
        await bot.confirmed()
        (message,) = await channel.records("in", 42)
        reply = ReplyReady(id="r", to=message.event.address, in_reply_to=(), text="a private answer")
        await log.append(subjects.outbound(reply.to), reply, message.origin)
        await until(lambda: len(spans()) == 2)

    receive, send = spans()["telegram receive"], spans()["telegram send"]
    assert receive.trace_id.hex() == send.trace_id.hex() == message.origin.trace_id
    assert send.parent_span_id == receive.span_id
    recorded = b"".join(exports) + repr(await channel.records("control.delivery", 42)).encode()
    assert b"private" not in recorded
    assert bot.token.encode() not in recorded
