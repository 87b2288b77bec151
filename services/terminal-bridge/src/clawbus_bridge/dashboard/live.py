"""A stream of JSON values to a page, which reads it with `live` from the kit."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from clawbus_bridge.http.credentials import bearer
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.errors import ClawbusError

QUIET_SECONDS = 5


def live(request: Request, values: AsyncGenerator[object]) -> StreamingResponse:
    """Streams one value a line. It ends with the sign-in, and when a service is away; the page then asks again."""
    credential = bearer(request.headers.get("authorization", ""))

    async def pump(lines: asyncio.Queue[bytes]) -> None:
        with suppress(ClawbusError, *BUS_ERRORS):
            async with aclosing(values):
                async for value in values:
                    await lines.put(to_json(value) + b"\n")

    async def body() -> AsyncGenerator[bytes]:
        lines: asyncio.Queue[bytes] = asyncio.Queue(256)
        pumping = asyncio.create_task(pump(lines))
        taking = asyncio.create_task(lines.get())
        try:
            while not (pumping.done() and lines.empty() and not taking.done()):
                await asyncio.wait([taking, pumping], timeout=QUIET_SECONDS, return_when="FIRST_COMPLETED")
                if not request.state.credentials.accepts(credential):
                    return
                if taking.done():
                    yield b"".join([taking.result(), *(lines.get_nowait() for _ in range(lines.qsize()))])
                    taking = asyncio.create_task(lines.get())
                else:
                    yield b"\n"
            pumping.result()
        finally:
            taking.cancel()
            pumping.cancel()

    return StreamingResponse(body(), media_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})
