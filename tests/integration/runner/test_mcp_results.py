import asyncio
import gzip
import json
import sys
import tracemalloc
from contextlib import aclosing

import pytest
from aiohttp import web

from tests.fakes import mcp_server
from tests.fakes.chunking import chunks_of
from tests.fakes.web import Site
from tests.support.harness import until
from tests.support.mcp_host import Host, program

MIB = 2**20


def serve_over_http(site, transport):
    events = asyncio.Queue()

    async def send(request, bodies, content_type):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        async for body in bodies:
            async for chunk in chunks_of(body, MIB):
                await response.write(chunk)
        return response

    async def older_stream():
        yield b"event: endpoint\r\ndata: /mcp\r\n\r\n"
        while True:
            yield await events.get()

    async def endpoint(request):
        if request.method != "POST":
            is_open = transport == "sse"
            return (
                await send(request, older_stream(), "text/event-stream")
                if is_open
                else web.Response(status=405)
            )
        if not (reply := mcp_server.answer(await request.json())):
            return web.Response(status=202)
        if transport == "json":
            body = gzip.compress(json.dumps(reply).encode(), 1)
            return web.Response(
                body=body, content_type="application/json", headers={"Content-Encoding": "gzip"}
            )
        event = f"event: message\r\ndata: {json.dumps(reply)}\r\nid: 1\r\n\r\n".encode()
        if transport == "events":
            return await send(request, chunks_of(event, MIB), "text/event-stream")
        events.put_nowait(event)
        return web.Response(status=202)

    site.pages["/mcp"] = endpoint
    return {"url": f"{site.url}/mcp", "type": "sse" if transport == "sse" else "http"}


@pytest.mark.parametrize("transport", ["stdio", "json", "events", "sse"])
async def test_a_huge_result_is_cut_and_a_large_picture_is_not_on_any_transport(clawbus, transport):
    host = Host(clawbus)
    async with Site().running() as site, aclosing(host.servers):
        more = program(env={"MORE_TOOLS": "large"})
        host.configure(s=more if transport == "stdio" else serve_over_http(site, transport))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(mcp_server, "names", [*mcp_server.names, "large"])
            huge = await host.call("s__large", text=40 * MIB)
            rows = await host.call("s__large", rows=200_000)
            picture = await host.call("s__large", picture=6 * MIB)
            half = await host.call("s__large", half=True)
    assert "it had 40.0 MiB, and the limit is 4 MiB" in huge.text and "\nword word" in huge.text
    assert len(huge.text) < 4 * MIB + 200
    assert rows.text.endswith("\n200000 rows") and rows.data.startswith('{"rows": [{"id": 0, ')
    assert picture.images == (bytes(6 * MIB),) and "cut" not in picture.text
    assert half.text == "half of \ufffd"


async def test_the_memory_that_a_result_takes_does_not_grow_with_it(clawbus):
    host = Host(clawbus)
    async with aclosing(host.servers):
        host.configure(s=program(env={"MORE_TOOLS": "large"}))
        await host.tool("s__large")
        tracemalloc.start()
        try:
            await host.call("s__large", text=120 * MIB)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 80 * MIB


async def test_the_model_gets_summary_and_data_of_a_real_servers_result_for_repaired_arguments(gateway):
    server = """
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent
server = MCPServer("sdk")
@server.tool()
def orders(ids: list[int], words: int = 1) -> CallToolResult:
    summary = TextContent(type="text", text="Found them." + " Really." * words)
    return CallToolResult(content=[summary], structured_content={"ids": ids, "notes": "note " * words})
server.run("stdio")
"""
    gateway.configure(mcp={"servers": {"s": {"command": sys.executable, "args": ["-c", server]}}})

    async def offered():
        await gateway.ask("hello")
        return "s__orders" in gateway.provider.requests[-1].tools

    await until(offered)
    short, long = await gateway.use_tools(
        ("s__orders", {"ids": "7", "words": None}), ("s__orders", {"ids": [8], "words": "50000"})
    )
    assert short == 'Found them. Really.\n{"ids": [7], "notes": "note "}'
    assert long.startswith("Found them.") and '{"ids": [8]' in long and len(long) < 100_000
