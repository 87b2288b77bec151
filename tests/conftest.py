import gc
import os

import pytest
from hypothesis import settings

from clawbus_common.text.i18n import use_language
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import Clawbus, home_with_provider
from tests.support.nats_servers import oldest_server
from tests.support.paths import ROOT
from tests.support.telegram_channel import Channel

UNIT_TESTS = ROOT / "tests/unit"

# With the big libraries loaded, collecting garbage every 700 objects is wasteful.
gc.set_threshold(50_000)
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption(
        "--record-log",
        action="store_true",
        help="Record this release's log in tests/integration/replay/logs.",
    )
    parser.addoption(
        "--no-fork", action="store_true", help="Start the clawbus executable for every command, as users do."
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "damages_log: the test breaks its log on purpose, so it is not replayed"
    )
    config.addinivalue_line(
        "markers", "real_executable: the test is about imports or start-up, so its commands are not forked"
    )
    config.addinivalue_line("markers", "slow: the test's file takes half a minute or more, and is run early")
    Clawbus.forks = not config.getoption("--no-fork")


def pytest_collection_modifyitems(items):
    """Runs the longest files first, so that no worker is still in one when the others are done."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path not in slow_files, item.path.is_relative_to(UNIT_TESTS)))


@pytest.fixture(autouse=True)
def real_executable(request, monkeypatch):
    if request.node.get_closest_marker("real_executable"):
        monkeypatch.setattr(Clawbus, "forks", False)


@pytest.fixture(autouse=True)
def english():
    """The catalogue's language holds for the whole process, so one test's must not reach the next."""
    use_language(lambda: "en")


@pytest.fixture
async def clawbus(tmp_path, request):
    """A configured home in which nothing runs yet. Whatever log the test leaves there must replay."""
    async with home_with_provider(tmp_path) as clawbus:
        yield clawbus
        print(clawbus.output)
        assert clawbus.provider.faults == []
        if not request.node.get_closest_marker("damages_log"):
            await clawbus.end_with_replay()


@pytest.fixture(params=["release", "oldest"])
def each_server(request, monkeypatch):
    """Runs a test of the broker on the oldest server that is allowed too. Name it before `clawbus`."""
    if request.param == "oldest":
        monkeypatch.setenv("PATH", str(oldest_server().parent), prepend=os.pathsep)


@pytest.fixture(scope="module")
async def shared_gateway(tmp_path_factory):
    async with home_with_provider(tmp_path_factory.mktemp("shared")) as clawbus:
        await clawbus.start()
        yield clawbus
        await clawbus.end_with_replay()


@pytest.fixture
async def gateway(shared_gateway):
    """A running gateway that a file's tests share, which is quicker than one each. Use sessions of your own."""
    shared_gateway.configure()
    shared_gateway.provider.reset()
    earlier = len(shared_gateway.output)
    yield shared_gateway
    output = shared_gateway.output[earlier:]
    print(output)
    assert "Traceback" not in output
    assert shared_gateway.provider.faults == []


@pytest.fixture
def user(request):
    """A `user` that gives this test its own session."""
    return request.node.name[:200]


@pytest.fixture
async def telegram():
    async with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
def host(gateway):
    """The Clawbus that the channel runs in. Tests that kill it bring their own."""
    return gateway


@pytest.fixture
async def channel(host, telegram):
    channel = Channel(host, telegram)
    yield channel
    host.configure()
    assert channel.bot.token not in channel.output


@pytest.fixture
def bot(channel):
    return channel.bot
