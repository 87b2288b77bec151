import asyncio

import pytest

from clawbus_common.bus import cancellation

MORE_THAN_THE_CLIENT_BUFFERS = 3


@pytest.fixture
async def log(gateway):
    async with gateway.log() as log:
        yield log


async def turns_of_the_loop(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def ask_the_broker(log):
    await log.head()


async def ask_for_what_is_missing(log):
    await log.head("control.test.empty")


async def ask_a_service(log):
    await log.client.request("ping.router.any", timeout=60)


async def fill_the_clients_buffer(log):
    for _ in range(MORE_THAN_THE_CLIENT_BUFFERS):
        await log.client.publish("test.nobody", bytes(1_000_000))


@pytest.mark.parametrize(
    ("work", "moments"),
    [
        (ask_the_broker, 300),
        (ask_for_what_is_missing, 100),
        (ask_a_service, 100),
        (fill_the_clients_buffer, 10),
    ],
)
async def test_work_on_the_bus_is_cancelled_at_whatever_moment(log, work, moments):
    async def until_cancelled():
        while not asyncio.current_task().cancelling():
            await work(log)

    went_on = []
    for moment in range(moments):
        task = asyncio.create_task(until_cancelled())
        await turns_of_the_loop(moment)
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            went_on.append(moment)
    assert went_on == []


async def test_a_cancelled_task_can_still_use_the_bus_to_clean_up(log):
    heads = []

    async def work():
        try:
            await asyncio.Future()
        finally:
            await fill_the_clients_buffer(log)
            heads.append(await log.head())

    task = asyncio.create_task(work())
    await turns_of_the_loop(1)
    await cancellation.stop(task)
    assert len(heads) == 1


async def test_a_request_that_waits_for_room_in_the_buffer_is_cancelled_at_once(log):
    async with log.client.subscribed("test.silent"):
        for moment in range(6):
            tasks = [
                asyncio.create_task(log.client.request("test.silent", bytes(1_000_000), timeout=3600))
                for _ in range(MORE_THAN_THE_CLIENT_BUFFERS)
            ]
            await turns_of_the_loop(moment)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            assert all(task.cancelled() for task in tasks)
