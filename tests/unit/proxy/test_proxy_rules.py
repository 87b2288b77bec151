"""What the workbench's proxy lets through. Every name leads to a server that the test started."""

import asyncio
import fcntl
import hashlib
import random
import ssl
import sys
from contextlib import suppress

import psutil
import pytest
from aiohttp import web

from clawbus_common.bus.cancellation import stop
from clawbus_common.events.grants import Grant
from clawbus_runner.proxy import server
from clawbus_runner.proxy.commands import refusals
from clawbus_runner.proxy.paths import proxy_socket
from clawbus_runner.proxy.tickets import Ticket, credentials
from tests.fakes.proxy import HOST, PASSWORD, FakeProxy
from tests.fakes.web import Site, proxy_to
from tests.support.harness import until
from tests.support.proxy_rig import TASK

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has workbenches.")

# Loopback plays the stand-in range, so that a "public" name leads to the test's own site.
PUBLIC = {"standInRanges": ["127.0.0.0/8"]}


@pytest.fixture
async def site(rig):
    async with Site().running() as site, rig.serving():
        site.serve("/", "hello", "text/plain")
        site.named = f"news.example:{site.port}"
        yield site


async def test_a_host_needs_a_grant_and_is_not_even_looked_up_without_one(rig, site):
    rig.configure(fetch=PUBLIC)
    for answer in (await rig.get(f"http://{site.named}/"), await rig.tunnel(site.named, "other.example")):
        assert answer.startswith(f"HTTP/1.1 403 Refused, as not granted: {site.named}.")
    assert (rig.looked_up, site.requests) == ([], [])
    assert refusals(rig.command).count(site.named) == 1 and "needs.hosts" in refusals(rig.command)
    assert (await rig.get(f"http://NEWS.example.:{site.port}/", "news.example")).endswith("hello")
    assert (await rig.tunnel(site.named, site.named)).endswith("hello")
    assert rig.looked_up == ["news.example"] * 2
    assert " 403 " in await rig.tunnel(site.named, "news.example:443")


async def test_missing_or_forged_credentials_open_nothing(rig, site):
    rig.configure(fetch=PUBLIC)
    wanted, held = (credentials(Ticket("main", TASK, "command", hosts), rig.home) for hosts in (("*",), ()))
    for login in ("", "名:字", f"{wanted.split(':')[0]}:{held.split(':')[1]}"):
        answer = await rig.get(f"http://{site.named}/", login=login)
        assert " 407 " in answer and "Proxy-Authenticate: Basic" in answer
    assert site.requests == []


@pytest.mark.parametrize(
    "host", ["news.example", "127.0.0.1", "localhost", "0x7f.1", "[::ffff:127.0.0.1]", "nas.lan"]
)
async def test_a_grant_alone_opens_no_private_address(rig, site, host):
    for answer in (
        await rig.get(f"http://{host}:{site.port}/", "*"),
        await rig.tunnel(f"{host}:{site.port}", "*"),
    ):
        assert answer.startswith(("HTTP/1.1 403 Refused, as private", "HTTP/1.1 502 Cannot reach"))
    assert site.requests == []


async def test_a_private_host_needs_both_allow_hosts_and_a_grant(rig, site):
    rig.configure(fetch={"allowHosts": [site.host]})
    assert "not granted" in await rig.get(site.url)
    assert (await rig.get(site.url, site.host)).endswith("hello")


async def test_loopback_is_the_workbenchs_own_but_for_a_mirrors_port(rig, site):
    async with Site().running() as mirror, Site().running() as own:
        mirror.serve("/", "mirror"), own.serve("/", "own")
        rig.configure({"PIP_INDEX_URL": f"{mirror.url}/simple"})
        rig.own_ports[site.port] = own.port
        assert (await rig.get(mirror.url, login="")).endswith("mirror")
        assert (await rig.get(f"http://localhost.:{mirror.port}/")).endswith("mirror")
        assert (await rig.get(site.url)).endswith("own")
        assert "nothing listens" in await rig.get(own.url)


async def test_a_registry_needs_no_grant_and_goes_through_the_machines_proxy(rig, site):
    async with proxy_to(site) as (proxy, asked):
        rig.configure({"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy})
        # Like any name here, it resolves to an address that is not public.
        assert (await rig.tunnel("pypi.org:443")).endswith("hello")
        assert " 403 " in await rig.tunnel("pypi.org:22")
        assert " 403 " in await rig.tunnel("pypi.org:80")
        rig.configure()
        rig.write(".npmrc", f"https-proxy={proxy}")
        assert (await rig.tunnel("registry.npmjs.org:443")).endswith("hello")
        assert asked == ["CONNECT pypi.org:443", "CONNECT registry.npmjs.org:443"]


async def test_plain_requests_and_no_proxy_follow_the_machines_proxy_settings(rig, site):
    async with proxy_to(site) as (proxy, asked):
        rig.configure({"http_proxy": proxy.replace("//", "//me:p%40ss@"), "NO_PROXY": "news.example"}, PUBLIC)
        await rig.get("http://far.example/?a=1", "*")
        assert site.requests[0].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="
        assert (await rig.get(f"http://{site.named}/", "*")).endswith("hello")
        assert asked == ["GET http://far.example/?a=1"]


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks5h"])
async def test_the_machines_proxy_gets_its_password_and_no_command_does(rig, site, scheme):
    async with FakeProxy(site.port) as proxy:
        rig.configure({"ALL_PROXY": proxy.url(scheme)}, PUBLIC)
        assert (await rig.tunnel(f"{HOST}:443", HOST)).endswith("hello")
        for wrong in (proxy.url(scheme, f"{PASSWORD}x"), f"{proxy.url(scheme)}x"):
            rig.configure({"ALL_PROXY": wrong}, PUBLIC)
            answer = await rig.tunnel(f"{HOST}:443", HOST)
            assert " 502 " in answer and "proxy" in answer and PASSWORD not in answer


async def test_a_server_gets_the_checked_host_no_credentials_and_no_second_request(rig, site):
    rig.configure(fetch=PUBLIC)
    first = rig.head(f"GET http://{site.named}/", "news.example", headers="Host: admin.lan\r\n")
    assert (await rig.send(first + rig.head("GET http://other.example/"))).count("HTTP/1.1") == 1
    (request,) = site.requests
    assert request.host == site.named and "Proxy-Authorization" not in request.headers


async def test_a_daemon_loses_its_tasks_hosts_and_its_open_tunnel_with_the_task(rig, site, monkeypatch):
    monkeypatch.setattr(server, "RECHECK_SECONDS", 0.02)
    rig.configure(fetch=PUBLIC)
    reader, writer = await rig.connect()
    writer.write(rig.head(f"CONNECT {site.named}", "news.example"))
    assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
    rig.task_grants = (Grant(hosts=("later.example",)), Grant(prefix="gh", hosts=("gh.example",)))
    assert (await rig.tunnel(f"later.example:{site.port}")).endswith("hello")
    assert " 403 " in await rig.tunnel(f"gh.example:{site.port}")
    rig.running = False
    assert await reader.read() == b""
    writer.close()
    for host in ("news.example", "later.example"):
        assert " 403 " in await rig.tunnel(f"{host}:{site.port}", "news.example")
    with rig.command.lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert (await rig.tunnel(site.named, "news.example")).endswith("hello")


async def test_a_tasks_network_opens_every_host_until_the_task_ends(rig, site):
    rig.task_grants = (Grant(prefix="gh", network=True),)
    assert " 403 " in await rig.tunnel(site.named)
    rig.task_grants = (Grant(network=True),)
    async with Site().running() as own:
        rig.own_ports[site.port] = own.port
        assert " 404 " in await rig.get(site.url)
    assert (await rig.tunnel(site.named)).endswith("hello")
    rig.running = False
    assert " 403 " in await rig.tunnel(site.named)


async def test_a_standing_grant_outlasts_a_task_but_keeps_to_its_prefix(rig, site):
    rig.running = False
    rig.configure(
        fetch=PUBLIC, grants=[{"hosts": ["news.example"]}, {"prefix": "gh", "hosts": ["gh.example"]}]
    )
    assert (await rig.tunnel(site.named)).endswith("hello")
    assert (await rig.tunnel(f"gh.example:{site.port}", "gh.example")).endswith("hello")
    assert " 403 " in await rig.tunnel(f"gh.example:{site.port}")


@pytest.mark.parametrize("chunked", [False, True])
async def test_large_bodies_arrive_whole_in_both_directions(rig, site, chunked):
    async def echo(request):
        return web.Response(text=hashlib.sha256(await request.content.read()).hexdigest() * 50_000)

    site.pages["/echo"], body = echo, random.Random(1).randbytes(3_000_000)
    rig.configure(fetch=PUBLIC)
    length = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
    head = rig.head(
        f"POST http://{site.named}/echo", "*", headers=f"Host: a\r\nExpect: 100-continue\r\n{length}\r\n"
    )
    answer = await rig.send(head + (b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if chunked else body))
    assert answer.endswith("\r\n\r\n" + hashlib.sha256(body).hexdigest() * 50_000)


async def test_a_tunnel_passes_on_the_end_of_the_input(rig, site):
    async def count(reader, writer):
        writer.write(b"%d bytes" % len(await reader.read()))
        writer.close()

    rig.configure(fetch=PUBLIC)
    async with await asyncio.start_server(count, "127.0.0.1", 0) as counter:
        reader, writer = await rig.connect()
        writer.write(rig.head(f"CONNECT news.example:{counter.sockets[0].getsockname()[1]}", "*") + b"abc")
        writer.write_eof()
        assert (await reader.read()).endswith(b"3 bytes")
        writer.close()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("name", ["News.example", None, "other.example"])
async def test_tls_in_a_tunnel_cannot_name_another_host(rig, site, name, version):
    async def count(reader, writer):
        writer.write(b"%d" % len(await reader.read()))
        writer.close()

    context, outgoing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname, context.maximum_version = False, version
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    hello = outgoing.read()
    rig.configure(fetch=PUBLIC)
    async with await asyncio.start_server(count, "127.0.0.1", 0) as counter:
        reader, writer = await rig.connect()
        port = counter.sockets[0].getsockname()[1]
        writer.write(rig.head(f"CONNECT news.example:{port}", "news.example") + hello[:20])
        await reader.readuntil(b"\r\n\r\n")
        writer.write(hello[20:])
        writer.write_eof()
        assert await reader.read() == (b"" if name == "other.example" else b"%d" % len(hello))
        writer.close()


async def test_no_malformed_request_gets_through_or_breaks_the_proxy(rig, site, caplog):
    for line in (
        "GET /",
        "CONNECT news.example",
        "CONNECT a:0",
        "GET ftp://a/",
        "GET http://[/",
        "GET http://a:x/",
    ):
        assert " 400 " in await rig.send(rig.head(line))
    chance = random.Random(2)
    rig.configure(fetch=PUBLIC)
    for _ in range(200):
        data = bytearray(rig.head(f"{chance.choice(['GET http://', 'CONNECT '])}{site.named}"))
        data[chance.randrange(60)] = chance.randrange(256)
        assert (await rig.send(data))[:12] in ("HTTP/1.1 400", "HTTP/1.1 403", "HTTP/1.1 407")
    assert site.requests == [] and caplog.records == []


async def test_clients_that_vanish_leave_nothing_open(rig, site, caplog):
    async def endless(request):
        await (response := web.StreamResponse()).prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(bytes(65536))
                await asyncio.sleep(0)
        return response

    async def vanish(number):
        reader, writer = await rig.connect()
        if number % 2:
            writer.write(rig.head(f"GET http://{site.named}/endless", "*"))
        else:
            writer.write(rig.head(f"CONNECT {site.named}", "*") + b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n")
        await reader.readexactly(number // 2 * 500)
        writer.transport.abort()

    site.pages["/endless"] = endless
    rig.configure(fetch=PUBLIC)
    await rig.get(f"http://{site.named}/", "*")
    before = psutil.Process().num_fds()
    await asyncio.gather(*map(vanish, range(40)))
    await until(lambda: psutil.Process().num_fds() <= before)
    assert [record for record in caplog.records if record.name.startswith("clawbus")] == []


async def test_another_runner_takes_the_socket_over(rig):
    async with rig.serving() as first, rig.serving():
        await stop(first)
        await until(proxy_socket(rig.home).exists)
        assert " 403 " in await rig.get("http://news.example/")
