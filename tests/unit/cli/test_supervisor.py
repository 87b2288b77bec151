import asyncio
from contextlib import suppress

import pytest

from clawbus.host import supervisor
from clawbus_common.errors import ClawbusError


async def test_a_failed_start_ends_though_a_service_drops_its_cancellation(monkeypatch):
    monkeypatch.setattr(supervisor, "GRACE_SECONDS", 0)

    async def deaf():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def failing():
        raise ClawbusError("The port is in use.")

    others = asyncio.all_tasks()
    with pytest.RaisesGroup(ClawbusError):
        async with asyncio.TaskGroup() as tasks:
            supervisor._end_together([tasks.create_task(deaf()), tasks.create_task(failing())], others)
