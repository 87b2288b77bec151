import asyncio
from contextlib import AsyncExitStack

import pytest

from clawbus_common.bus.lease import LEASE_SECONDS, Lease
from tests.support.harness import until


class Candidate:
    """Stands for a process: it has its own connection to the broker."""

    def __init__(self, log, name):
        self.log = log
        self.working = False
        self.terms = 0
        self.task = asyncio.create_task(Lease(log, name).run(self._work))

    async def _work(self):
        self.working = True
        self.terms += 1
        try:
            await asyncio.Event().wait()
        finally:
            self.working = False

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


@pytest.fixture
async def candidate(clawbus):
    await clawbus.start_broker()
    async with AsyncExitStack() as stack:

        async def start(name="job"):
            started = Candidate(await stack.enter_async_context(clawbus.log()), name)
            stack.push_async_callback(started.stop)
            return started

        yield start


async def renewals(candidate):
    return (await candidate.log.jetstream.stream_info("KV_CLAWBUS_LEASES")).state.last_seq


async def test_one_of_several_holds_a_name_for_as_long_as_it_lives(candidate):
    rivals = [await candidate() for _ in range(4)]
    await until(lambda: any(rival.working for rival in rivals))

    async def outlived_one_lease():
        return await renewals(rivals[0]) > 3 * LEASE_SECONDS

    await until(outlived_one_lease)
    assert sorted(rival.terms for rival in rivals) == [0, 0, 0, 1]
    assert await rivals[0].log.head() == 0

    other = await candidate("another job")
    await until(lambda: other.working)


async def test_a_holder_that_is_cut_off_stops_and_another_takes_over(candidate):
    holder = await candidate()
    await until(lambda: holder.working)
    standby = await candidate()

    await holder.log.client.close()

    await until(lambda: standby.working)
    assert not holder.working


async def test_a_clean_stop_frees_the_name_at_once(candidate):
    holder = await candidate()
    await until(lambda: holder.working)
    bucket = await holder.log.jetstream.key_value("CLAWBUS_LEASES")
    (key,) = await bucket.keys()

    await holder.stop()

    assert (await bucket.history(key))[-1].operation == "DEL"
    successor = await candidate()
    await until(lambda: successor.working)
