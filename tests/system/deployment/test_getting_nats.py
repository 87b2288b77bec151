"""Clawbus gets its own nats-server where the system's is missing or too old."""

import asyncio
import hashlib
import io
import os
import tarfile
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from clawbus.host.log_store import prepare_store
from clawbus.host.nats_server import debian, github
from clawbus.host.nats_server.finding import cache_folder
from clawbus.host.nats_server.installing import find_or_install
from clawbus_common.bus.nats_versions import OLDEST, RELEASE, Version
from clawbus_common.errors import ClawbusError
from tests.support.harness import CLAWBUS, free_port
from tests.system.deployment.shell import run

BUILDS = ("darwin-amd64", "darwin-arm64", "linux-amd64", "linux-arm64")


def program_of(version):
    return f"#!/bin/sh\necho nats-server: v{version}\n".encode()


def put_on_path(folder, version):
    (folder / "nats-server").write_bytes(program_of(version))
    (folder / "nats-server").chmod(0o755)


class Releases:
    """The makers' downloads: a redirect to a tar archive, with one folder that is named after it."""

    def __init__(self):
        self.archives = {build: self._archive(f"nats-server-v{RELEASE}-{build}") for build in BUILDS}
        self.served, self.fault = [], None
        self.app = web.Application()
        self.app.router.add_get(f"/v{RELEASE}/nats-server-v{RELEASE}-{{build}}.tar.gz", self._redirect)
        self.app.router.add_get("/storage/{build}", self._send)

    def _archive(self, name):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for file, content in (("LICENSE", b"text"), ("nats-server", program_of(RELEASE))):
                member = tarfile.TarInfo(f"{name}/{file}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return data.getvalue()

    async def _redirect(self, request):
        raise web.HTTPFound(f"/storage/{request.match_info['build']}")

    async def _send(self, request):
        self.served.append(build := request.match_info["build"])
        data = self.archives[build]
        if self.fault == "changed":
            data += b"more"
        response = web.StreamResponse(headers={"Content-Length": str(len(data))})
        await response.prepare(request)
        await asyncio.sleep(0.2)
        await response.write(data[:50] if self.fault == "cut" else data)
        request.transport.close()
        return response


@pytest.fixture
def path(clawbus, tmp_path, monkeypatch):
    """The only folder on the PATH, of a user with an empty cache."""
    (folder := tmp_path / "programs").mkdir()
    for name, value in (("PATH", folder), ("XDG_CACHE_HOME", tmp_path / "my cache 缓存")):
        monkeypatch.setenv(name, str(value))
    return folder


@pytest.fixture
async def releases(clawbus, path, monkeypatch):
    releases = Releases()
    sums = {build: hashlib.sha256(data).hexdigest() for build, data in releases.archives.items()}
    monkeypatch.setattr(github, "SHA256", sums)
    async with TestServer(releases.app) as server:
        releases.url = str(server.make_url("/"))
        clawbus.home.env_file.write_text(f"CLAWBUS_NATS_MIRROR={releases.url}\nno_proxy=127.0.0.1\n")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield releases


def get(clawbus):
    return asyncio.to_thread(find_or_install, clawbus.home)


@pytest.mark.parametrize("version", [None, "2.9.10", "2.10.7"])
async def test_a_missing_or_old_server_is_replaced_once(clawbus, path, releases, capfd, version):
    if version:
        put_on_path(path, version)
    server = await get(clawbus)
    assert server == (cache_folder() / str(RELEASE) / "nats-server", RELEASE)
    assert "100%" in capfd.readouterr().err
    assert (await get(clawbus), len(releases.served)) == (server, 1)


async def test_the_systems_server_is_used_until_a_newer_one_has_opened_the_log(clawbus, path, releases):
    put_on_path(path, OLDEST)
    assert ((await get(clawbus)).program, releases.served) == (path / "nats-server", [])
    prepare_store(clawbus.home, RELEASE)
    assert (await get(clawbus)).version == RELEASE
    prepare_store(clawbus.home, Version(9, 1, 3))
    with pytest.raises(ClawbusError, match=r"9\.1\.0 or newer, since such a one has written this home's log"):
        await get(clawbus)


async def test_a_mac_gets_its_own_build(clawbus, releases, monkeypatch):
    monkeypatch.setattr(github, "sys", type("Mac", (), {"platform": "darwin"}))
    monkeypatch.setattr(github.platform, "machine", lambda: "arm64")
    await get(clawbus)
    assert releases.served == ["darwin-arm64"]


async def test_two_starts_at_once_download_once(clawbus, releases):
    first, second = await asyncio.gather(get(clawbus), get(clawbus))
    assert (first, len(releases.served)) == (second, 1)


@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "closed connection"), ("changed", "match its checksum")]
)
async def test_a_bad_download_is_not_kept(clawbus, releases, fault, cause):
    releases.fault = fault
    with pytest.raises(ClawbusError, match=cause):
        await get(clawbus)
    assert [file.name for file in cache_folder().iterdir()] == ["lock"]
    releases.fault = None
    assert (await get(clawbus)).version == RELEASE


async def test_a_damaged_copy_in_the_cache_is_downloaded_again(clawbus, releases):
    (await get(clawbus)).program.write_bytes(b"")
    assert ((await get(clawbus)).version, len(releases.served)) == (RELEASE, 2)


async def test_a_proxy_in_the_homes_env_file_is_used(clawbus, releases, monkeypatch):
    monkeypatch.setenv("http_proxy", "")  # So that it is put back.
    mirror = f"CLAWBUS_NATS_MIRROR=http://127.0.0.1:{free_port()}"
    clawbus.home.env_file.write_text(f"{mirror}\nhttp_proxy={releases.url}\nno_proxy=example.com\n")
    assert (await get(clawbus)).version == RELEASE


async def test_the_command_trusts_no_mirror_and_says_what_to_do(clawbus, releases):
    clawbus.env |= {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME")}
    result = await clawbus.run("gateway", "start")
    assert result.code == 1
    assert "does not match its checksum" in result.err
    assert "install nats-server on the PATH yourself" in result.err


on_debian = pytest.mark.skipif(not debian.is_debian(), reason="It downloads from Debian, with apt.")


@on_debian
async def test_debians_own_server_is_verified_and_answers(clawbus, tmp_path):
    """The real thing, with only an old server on the PATH, and the makers out of reach."""
    (folder := tmp_path / "programs").mkdir()
    put_on_path(folder, "2.9.10")
    for program in Path("/usr/bin").iterdir():
        if program.name != "nats-server":
            (folder / program.name).symlink_to(program)
    clawbus.env |= {"PATH": str(folder), "XDG_CACHE_HOME": str(cache := tmp_path / "my cache 缓存")}
    clawbus.env["CLAWBUS_NATS_MIRROR"] = f"http://127.0.0.1:{free_port()}"
    result = await run(clawbus, CLAWBUS, "start", "-m", "Hello")
    assert (result.code, result.out) == (0, "echo: Hello\n"), result.err
    assert "nats-server from Debian" in result.err
    assert [file.name for file in cache.glob("clawbus/nats-server/*/*")] == ["nats-server"]


@on_debian
async def test_a_mirror_without_debians_signature_is_refused(tmp_path):
    (suite := tmp_path / "mirror/debian/dists/forky").mkdir(parents=True)
    (suite / "Release").write_text("Suite: forky\nComponents: main\n")
    (folder := tmp_path / "work").mkdir()
    environment = {"PATH": os.environ["PATH"], "CLAWBUS_DEBIAN_MIRROR": (tmp_path / "mirror").as_uri()}
    with pytest.raises(ClawbusError, match="is not signed"):
        debian.download("forky", folder, environment, lambda _: None)
