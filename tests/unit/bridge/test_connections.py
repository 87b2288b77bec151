"""The limits on connections, with the real uvicorn behind them."""

import asyncio
import signal
import socket
from contextlib import suppress

import pytest

from clawbus_bridge.http import connections
from clawbus_bridge.http.connections import MOST_PIPELINED, LimitedConnection
from clawbus_bridge.http.guard import Guard
from clawbus_bridge.http.server import run_server
from clawbus_common.bus.cancellation import stop
from clawbus_common.config.live import LiveConfig
from tests.support.harness import TOKEN

PROBE = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
SLOW = f"GET /slow HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()


class Port:
    def __init__(self):
        self.has_slow_request, self.release = asyncio.Event(), asyncio.Event()
        self.writers = []

    async def app(self, scope, receive, send):
        if scope["path"] == "/slow":
            self.has_slow_request.set()
            await self.release.wait()
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def dial(self, data):
        reader, writer = await asyncio.open_connection(*self.address)
        self.writers.append(writer)
        writer.write(data)
        return reader


@pytest.fixture
async def port(clawbus):
    home, port = clawbus.home, Port()
    listener = socket.create_server(("127.0.0.1", 0))
    port.address, port.signal_handler = listener.getsockname(), signal.getsignal(signal.SIGTERM)
    port.serving = asyncio.create_task(
        run_server(Guard(port.app, LiveConfig(home)), listener, 1024, lambda: None)
    )
    yield port
    port.release.set()
    await stop(port.serving)
    for writer in port.writers:
        writer.close()


async def answers_until_closed(reader):
    with suppress(ConnectionResetError):
        return (await reader.read()).count(b"HTTP/1.1 204")
    return 0


async def test_pipelined_requests_are_answered_up_to_the_limit(port):
    reader = await port.dial(PROBE * (MOST_PIPELINED + 1))
    for _ in range(MOST_PIPELINED + 1):
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204")
    assert await answers_until_closed(await port.dial(PROBE * (MOST_PIPELINED + 2))) == 0


async def test_requests_in_turn_do_not_count_as_pipelined(port):
    reader = await port.dial(b"")
    for _ in range(3 * MOST_PIPELINED):
        port.writers[0].write(PROBE)
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204")


async def test_only_a_request_with_the_token_outlasts_the_deadline(port, monkeypatch):
    monkeypatch.setattr(connections, "UNTRUSTED_SECONDS", 0.3)
    owner = await port.dial(PROBE + SLOW)
    await port.has_slow_request.wait()
    assert await answers_until_closed(await port.dial(b"GET /heal")) == 0
    port.release.set()
    assert await answers_until_closed(owner) == 2


async def test_a_refused_websocket_is_not_remembered(port):
    upgrade = b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    key = b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    reader = await port.dial(b"GET /other HTTP/1.1\r\nHost: x\r\n" + upgrade + key + b"\r\n")
    assert (await reader.read()).startswith(b"HTTP/1.1 401")
    assert not LimitedConnection._open


async def test_serving_leaves_signals_alone_and_its_end_drops_a_waiting_caller(port):
    reader = await port.dial(SLOW)
    await port.has_slow_request.wait()
    assert signal.getsignal(signal.SIGTERM) is port.signal_handler
    await stop(port.serving)
    assert await answers_until_closed(reader) == 0
