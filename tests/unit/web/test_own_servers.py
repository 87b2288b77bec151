"""`web_fetch` and the servers in an agent's workbench, whose loopback the test plays with other ports."""

import socket

import pytest

from clawbus_common.config.sections.web import Fetch
from clawbus_common.errors import ClawbusError
from clawbus_runner.web.fetch import fetch_page
from tests.fakes.web import Site


@pytest.fixture
async def sites():
    """The agent's server, on its port 3000, and one of the host's."""
    async with Site().running() as own, Site().running() as host:

        async def dial(port):
            return socket.create_connection(("127.0.0.1", own.port)) if port == 3000 else None

        async def fetch(url, for_owner=True, **settings):
            return (await fetch_page(url, Fetch(**settings), {}, for_owner=for_owner, dial=dial)).text

        own.serve("/", "<h1>mine</h1>")
        yield own, host, fetch


async def test_the_owner_reaches_the_agents_server_by_any_name_for_loopback(sites):
    own, _, fetch = sites
    own.serve("/old", status=302, Location="/")
    for url in (
        "http://localhost:3000",
        "localhost:3000/old",
        "http://127.0.0.1:3000/",
        "http://0.0.0.0:3000/",
    ):
        assert "mine" in await fetch(url)
    assert own.requests[0].host == "localhost:3000"


async def test_a_guest_does_not(sites):
    own, _, fetch = sites
    with pytest.raises(ClawbusError, match="private or local"):
        await fetch("http://localhost:3000", for_owner=False)
    assert own.requests == []


async def test_the_hosts_loopback_stays_closed_even_through_a_redirect(sites):
    own, host, fetch = sites
    own.serve("/out", status=302, Location=host.url)
    for url in (host.url, "http://localhost:3000/out"):
        with pytest.raises(ClawbusError, match=f"No server of yours listens on port {host.port}"):
            await fetch(url)
    assert host.requests == []


async def test_no_other_server_can_redirect_to_the_agents(sites):
    own, host, fetch = sites
    with pytest.raises(ClawbusError, match="private or local"):
        await fetch(host.serve("/in", status=302, Location="http://localhost:3000/"), allowHosts=[host.host])
    assert own.requests == []


async def test_a_server_that_hangs_up_is_an_error_and_no_crash():
    async def dial(_):
        ours, theirs = socket.socketpair()
        theirs.close()
        return ours

    with pytest.raises(ClawbusError, match="Cannot reach localhost"):
        await fetch_page("localhost:3000", Fetch(), {}, for_owner=True, dial=dial)
