"""These fail when nats-py or uvloop changes so that the patch is not needed, or does not take effect."""

import asyncio
from urllib.parse import urlparse

import nats
import pytest
import uvloop
from nats.aio.transport import TcpTransport

from clawbus_common.bus import transport_patch


async def greet_and_hang_up(reader, writer):
    writer.write(b'INFO {"max_payload": 1000}\r\n')
    await reader.readuntil(b"PING\r\n")
    writer.write(b"PONG\r\n")
    writer.close()


async def hang_up(_, writer):
    writer.close()


def url_of(server):
    return f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def write_after_closing(transport):
    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        await transport.connect(urlparse(url_of(server)), 1024, 60)
        transport.close()
        await transport.wait_closed()
        transport.write(b"late")
        transport.writelines([b"later"])


async def test_the_librarys_own_transport_still_raises_what_the_client_does_not_expect():
    with pytest.raises(RuntimeError):
        await asyncio.to_thread(uvloop.run, write_after_closing(TcpTransport()))
    await asyncio.to_thread(uvloop.run, write_after_closing(transport_patch.LenientTransport()))


async def test_a_client_takes_the_patched_transport(monkeypatch):
    written, writelines = [], transport_patch.LenientTransport.writelines

    def record(self, payload):
        written.extend(payload)
        writelines(self, payload)

    monkeypatch.setattr(transport_patch.LenientTransport, "writelines", record)
    transport_patch.apply()
    async with await asyncio.start_server(greet_and_hang_up, "127.0.0.1", 0) as server:
        await (await nats.connect(url_of(server), allow_reconnect=False)).close()
    assert written[0].startswith(b"CONNECT")
