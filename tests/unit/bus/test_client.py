import asyncio
import gc
from types import SimpleNamespace

from clawbus_common.bus.client import BusClient, NoResponders


async def test_a_request_that_fails_as_it_is_cancelled_logs_nothing(caplog):
    sent, ended = asyncio.Event(), asyncio.Event()

    async def request(*_, **__):
        """Drops the cancellation for the answer that came with it, as nats-py can."""
        sent.set()
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            ended.set()
        raise NoResponders

    asking = asyncio.create_task(BusClient(SimpleNamespace(request=request)).request("nobody"))
    await sent.wait()
    asking.cancel()
    await ended.wait()
    assert asking.cancelled()
    del asking
    await asyncio.sleep(0)
    gc.collect()
    assert caplog.messages == []
