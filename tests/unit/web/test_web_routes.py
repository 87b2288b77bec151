"""Fetching with a DNS of the test's own, in which every name leads to a server that the test started."""

import socket
import ssl
from ipaddress import ip_address

import pytest
import trustme

from clawbus_common.config.sections.web import Fetch
from clawbus_common.errors import ClawbusError
from clawbus_runner.web.fetch import fetch_page
from tests.fakes.web import Site, proxy_to
from tests.support.harness import free_port

# Loopback plays the stand-in range, so that a "transparent proxy" is the test's own site.
STAND_INS = {"standInRanges": ["127.0.0.0/8"]}


async def to_loopback(_):
    return [ip_address("127.0.0.1")]


async def no_answer(_):
    raise socket.gaierror


async def fetch(url, environment=None, resolve=to_loopback, for_owner=True, **settings):
    page = await fetch_page(url, Fetch(**settings), environment or {}, for_owner=for_owner, resolve=resolve)
    return page.text


@pytest.fixture
async def site():
    async with Site().running() as site:
        site.serve("/", "hello", "text/plain")
        yield site


@pytest.fixture
async def secure(tmp_path):
    """An HTTPS site for news.example, and the environment that trusts it."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("news.example").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with Site().running(tls) as site:
        site.serve("/", "hello", "text/plain")
        yield site, {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}


async def test_a_name_that_resolves_to_a_private_address_is_refused_with_a_proxy_too(site):
    async with proxy_to(site) as (proxy, _):
        for environment in ({}, {"HTTP_PROXY": proxy}):
            with pytest.raises(ClawbusError, match="private or local"):
                await fetch(f"http://news.example:{site.port}/", environment)
    assert site.requests == []


async def test_the_connection_goes_to_the_checked_address_and_still_verifies_the_name(secure):
    site, trusting = secure
    assert await fetch(f"https://news.example:{site.port}/", trusting, **STAND_INS) == "hello"
    assert site.requests[0].host == f"news.example:{site.port}"

    site.serve("/away", status=302, Location=f"https://other.example:{site.port}/")
    with pytest.raises(ClawbusError, match=r"other\.example.*CERTIFICATE_VERIFY_FAILED"):
        await fetch(f"https://news.example:{site.port}/away", trusting, **STAND_INS)


async def test_a_stand_in_address_is_refused_when_it_is_spelt_out(site):
    site.serve("/away", status=302, Location=f"{site.url}/")
    for url in (f"{site.url}/", f"http://news.example:{site.port}/away"):
        with pytest.raises(ClawbusError, match="private or local"):
            await fetch(url, **STAND_INS)
    assert [request.path for request in site.requests] == ["/away"]


@pytest.mark.parametrize("resolve", [to_loopback, no_answer])
async def test_a_proxy_is_given_the_name_whether_dns_has_a_stand_in_or_nothing(secure, resolve):
    site, trusting = secure
    async with proxy_to(site) as (proxy, asked):
        environment = trusting | {"HTTPS_PROXY": proxy}
        assert await fetch(f"news.example:{site.port}/", environment, resolve, **STAND_INS) == "hello"
    assert asked == [f"CONNECT news.example:{site.port}"]


async def test_no_proxy_goes_around_the_proxy(site):
    async with proxy_to(site) as (proxy, asked):
        environment = {"ALL_PROXY": proxy, "no_proxy": "cn.example"}
        for name in ("www.cn.example", "news.example"):
            assert await fetch(f"http://{name}:{site.port}/", environment, **STAND_INS) == "hello"
    assert asked == [f"GET http://news.example:{site.port}/"]


async def test_a_bad_proxy_is_named_without_its_password(site):
    dead = f"me:hunter2@127.0.0.1:{free_port()}"
    for scheme, cause in (
        ("http", "through the proxy"),
        ("socks5", "through the proxy"),
        ("ftp", "not valid"),
    ):
        with pytest.raises(ClawbusError, match=cause) as failure:
            await fetch(f"http://news.example:{site.port}/", {"ALL_PROXY": f"{scheme}://{dead}"}, no_answer)
        assert "hunter2" not in str(failure.value)


async def test_allowed_hosts_are_for_the_owner_alone(site):
    assert await fetch(site.url, allowHosts=[site.host]) == "hello"
    with pytest.raises(ClawbusError, match="private or local"):
        await fetch(site.url, for_owner=False, allowHosts=[site.host])
