import pytest

from tests.support.harness import home_with_provider


@pytest.fixture(scope="module")
async def shared_gateway(tmp_path_factory):
    """These tests rewrite main's workspace, so they keep off the gateway that the others share."""
    async with home_with_provider(tmp_path_factory.mktemp("teams")) as clawbus:
        await clawbus.start()
        yield clawbus
        await clawbus.end_with_replay()
