import pytest

from tests.integration.schedules.clockwork import ORIGIN, Clockwork


@pytest.fixture
async def clock(gateway):
    async with gateway.log() as log:
        clockwork = Clockwork(gateway, log)
        yield clockwork
        for job_id in list(await clockwork.store.jobs()):
            await clockwork.store.remove(job_id, ORIGIN)
