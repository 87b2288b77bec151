"""Real programs on their way out of a workbench. The machine's proxy leads every name to the test's own site."""

import io
import json
import re
import shutil
import ssl
import sys
import tarfile
import zipfile

import pytest
import trustme

from clawbus_runner.sandbox.workbench.abilities import abilities
from tests.fakes.provider import call
from tests.fakes.web import Site, proxy_to

PASSWORD = "owners-password-0123"
URL = "https://news.example/"
# The machine's own values of these would win over the home's .env.
TRUSTING = "export {SSL_CERT_FILE,CURL_CA_BUNDLE,GIT_SSL_CAINFO,NODE_EXTRA_CA_CERTS}=$NEWS_CA_BUNDLE"
CLIENTS = {
    "curl": f"curl -sS {URL}",
    "git": f"git ls-remote {URL}repository",
    "python3": f"""python3 -c 'import urllib.request as u; print(u.urlopen("{URL}").read())'""",
    "node": f"""node -e 'fetch("{URL}").then(r => r.text()).then(console.log)'""",
    "node https": f"""node -e 'https.get("{URL}", r => r.pipe(process.stdout))'""",
}


@pytest.fixture(autouse=True)
def needs_a_private_network():
    if not abilities().private_network:
        pytest.skip("This system gives a workbench no network of its own.")


@pytest.fixture
def set_variables(gateway):
    file = gateway.home.env_file
    before = file.read_text() if file.exists() else ""
    yield lambda **values: file.write_text(before + "".join(f"\n{k}={v}\n" for k, v in values.items()))
    file.write_text(before)


@pytest.fixture
async def internet(tmp_path, set_variables):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("news.example").configure_cert(tls)
    authority.cert_pem.write_to_path(pem := tmp_path / "ca.pem")
    async with Site().running(tls) as site, proxy_to(site) as (proxy, _):
        site.serve("/", "hello", "text/plain")
        site.serve("/repository/info/refs", f"{'1' * 40}\trefs/heads/hello\n", "text/plain")
        set_variables(https_proxy=proxy.replace("//", f"//me:{PASSWORD}@"), NEWS_CA_BUNDLE=pem)
        yield site


def installed(commands):
    return [command for name, command in commands.items() if shutil.which(name.split()[0])]


async def test_a_host_is_refused_by_name_then_granted_for_one_task_to_every_client(gateway, user, internet):
    gateway.new_agent()
    commands = [f"{TRUSTING}; {command}" for command in installed(CLIENTS)]
    calls = [("exec", {"command": command}) for command in commands]
    for result in await gateway.use_tools(*calls, user=user):
        assert (
            "[Exit code" in result
            and "not granted: news.example. To ask the owner, set needs.hosts" in result
        )
    assert internet.requests == []

    gateway.provider.play(
        call("exec", command="env | rev", needs={"hosts": [URL]}),
        *(call("exec", command=command) for command in commands),
        "Done.",
    )
    question = await gateway.ask("Read the news.", user=user)
    assert "news.example" in question
    assert await gateway.ask(re.search(r"/approve \w+", question)[0] + " task", user=user) == "Done."
    variables, *results = gateway.provider.requests[-1].results[-len(commands) - 1 :]
    assert "YXORP_SPTTH" in variables and PASSWORD[::-1] not in variables
    assert [result for result in results if "hello" not in result or "Refused" in result] == []

    (result,) = await gateway.use_tools(calls[0], user=user)
    assert "not granted: news.example" in result


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("greeting.py", "")
        archive.writestr(
            "greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n"
        )
        archive.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeting-1.dist-info/RECORD", "")
    return data.getvalue()


def tarball():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        text = b'{"name": "greeting", "version": "1.0.0"}'
        (entry := tarfile.TarInfo("package/package.json")).size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    return data.getvalue()


async def test_packages_come_from_the_owners_mirror_on_loopback_without_the_token(
    gateway, user, tmp_path, set_variables
):
    async with Site().running() as mirror, Site().running() as other:
        name = "greeting-1-py3-none-any.whl"
        mirror.serve("/simple/greeting/", f'<a href="{mirror.serve(f"/{name}", wheel())}">{name}</a>')
        version = {
            "name": "greeting",
            "version": "1.0.0",
            "dist": {"tarball": mirror.serve("/g.tgz", tarball())},
        }
        package = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        mirror.serve("/npm/greeting", json.dumps(package), "application/json")
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = http://me:{PASSWORD}@{mirror.host}/simple")
        (tmp_path / "npmrc").write_text(f"registry={mirror.url}/npm/\n//{mirror.host}/:_authToken={PASSWORD}")
        set_variables(PIP_CONFIG_FILE=tmp_path / "pip.conf", npm_config_userconfig=tmp_path / "npmrc")
        gateway.new_agent()
        commands = installed(
            {
                "pip": "pip download -q --disable-pip-version-check greeting && ls *.whl",
                "npm": "npm install --silent --no-audit --no-update-notifier --prefix . greeting && ls node_modules",
            }
        )
        leak = f"grep -r {PASSWORD[:-1]}. ~; curl -sS {other.url}"
        *results, leaked = await gateway.use_tools(
            *(("exec", {"command": c}) for c in (*commands, leak)), user=user
        )
        assert [result for result in results if not result.splitlines()[-1].startswith("greeting")] == []
        assert leaked.startswith(f"Cannot reach {other.host}") and other.requests == []
        assert not any("Authorization" in request.headers for request in mirror.requests)


async def test_web_fetch_reaches_the_agents_own_server_and_not_the_hosts(gateway, user):
    async with Site().running() as hosts:
        gateway.new_agent()
        serve = f"{sys.executable} -m http.server -b 127.0.0.1 8123"
        ready = "until curl -so /dev/null localhost:8123; do sleep 0.05; done"
        start = {"command": f"echo made here > page.txt; {serve}", "background": True}
        await gateway.use_tools(("exec", start), ("exec", {"command": ready}), user=user)
        fetch = ("web_fetch", {"url": "http://localhost:8123/page.txt"})
        *_, page, refused = await gateway.use_tools(fetch, ("web_fetch", {"url": hosts.url}), user=user)
        assert "made here" in page and "private or local" in refused and hosts.requests == []
        await gateway.ask("/stop", user=user)
