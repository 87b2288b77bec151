import asyncio
from contextlib import suppress

import pytest

from clawbus_common.bus import cancellation
from clawbus_common.bus.cancellation import keep_cancellation


@pytest.mark.parametrize("outcome", ["late", KeyError()])
async def test_a_cancellation_wins_a_tie_with_the_answer(outcome):
    answer = asyncio.Future()
    task = asyncio.create_task(keep_cancellation(asyncio.wait_for(answer, 60)))
    await asyncio.sleep(0)
    (answer.set_exception if isinstance(outcome, Exception) else answer.set_result)(outcome)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def test_waiting_still_times_out_and_gives_results():
    assert await keep_cancellation(asyncio.sleep(0, "in time")) == "in time"
    with pytest.raises(TimeoutError):
        await keep_cancellation(asyncio.wait_for(never := asyncio.Future(), 0.001))
    assert never.cancelled()


async def test_a_time_limit_holds_around_a_call_that_swallows_its_cancellation():
    async def deaf():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await keep_cancellation(deaf())


async def test_stopping_ends_a_task_that_outlives_a_cancellation(monkeypatch):
    monkeypatch.setattr(cancellation, "WIND_DOWN_SECONDS", 0)

    async def deaf():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    tasks = [asyncio.create_task(deaf()), asyncio.create_task(asyncio.Event().wait())]
    await asyncio.sleep(0)
    await cancellation.stop(*tasks)
    assert all(task.cancelled() for task in tasks)
