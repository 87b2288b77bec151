import asyncio
from contextlib import suppress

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


async def fill_the_clients_buffer(log):
    for _ in range(MORE_THAN_THE_CLIENT_BUFFERS):
        await log.client.publish("test.nobody", bytes(1_000_000))


@pytest.mark.parametrize(("work", "moments"), [(ask_the_broker, 300), (fill_the_clients_buffer, 10)])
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


async def test_a_cancellation_wins_a_tie_with_the_answer():
    answer = asyncio.Future()
    task = asyncio.create_task(asyncio.wait_for(answer, 60))
    await turns_of_the_loop(1)
    answer.set_result("late")
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def test_waiting_still_times_out_and_gives_results():
    assert await asyncio.wait_for(asyncio.sleep(0, "in time"), timeout=60) == "in time"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(never := asyncio.Future(), 0.001)
    assert never.cancelled()


async def test_stopping_ends_a_task_that_outlives_a_cancellation(monkeypatch):
    monkeypatch.setattr(cancellation, "WIND_DOWN_SECONDS", 0)

    async def deaf():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    tasks = [asyncio.create_task(deaf()), asyncio.create_task(asyncio.Event().wait())]
    await turns_of_the_loop(1)
    await cancellation.stop(*tasks)
    assert all(task.cancelled() for task in tasks)
