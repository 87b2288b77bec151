"""The mirrors that the owner's settings name, and what commands are given of those settings."""

import tomllib

import pytest
import yaml

from clawbus_common.errors import ClawbusError
from clawbus_common.events.grants import Grant
from clawbus_runner.proxy.commands import prepare, readable
from clawbus_runner.proxy.hosts import host_entry, host_problem, is_registry
from tests.support.proxy_rig import TASK

TOKEN = "owners-token-0123456789"
FILES = {
    ".config/pip/pip.conf": f"\ufeff[global]\r\nindex_url = https://me:{TOKEN}@pip.lan/simple\r\n"
    f"proxy = http://me:{TOKEN}@proxy.lan\n[install]\nextra-index-url =\n  http://10.0.0.5:81/a?key={TOKEN}\n"
    "  https://more.example/b\n",
    ".npmrc": f"; mirrors\nregistry = https://npm.lan/ # ours\n@corp:registry=https://corp.example/npm/\n"
    f"//npm.lan/:_authToken={TOKEN}\n_auth={TOKEN}\n#registry=https://old.example/\n",
    ".config/uv/uv.toml": f'publish-url = "https://upload.example"\n[[index]]\nurl = "https://{TOKEN}@uv.lan/镜像"\n'
    "default = true\n",
    ".condarc": f"channels:\n  - https://conda.lan/t/{TOKEN}/main\n  - conda-forge\n"
    f"proxy_servers:\n  https: http://me:{TOKEN}@proxy.lan\n",
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "ours"\n[source.ours]\n'
    f'registry = "sparse+https://cargo.lan/index/"\n[registries.b]\nindex = "https://b.lan/"\ntoken = "{TOKEN}"\n',
    ".config/go/env": f"GOPROXY=https://me:{TOKEN}@go.lan,https://goproxy.cn|direct\nGOAUTH={TOKEN}\n",
}


def prepared(rig, grant=None, **options):
    """Returns a command's variables, and the files in its HOME."""
    (home := rig.home.root / "bench").mkdir(exist_ok=True)
    agent = rig.live.current.agents.default
    variables = prepare(rig.live, agent, rig.command, TASK, grant or Grant(), home=home, **options)
    return variables, {
        str(file.relative_to(home)): file.read_text() for file in home.rglob("*") if file.is_file()
    }


def test_commands_get_every_mirror_and_no_token(rig):
    for path, text in FILES.items():
        rig.write(path, text)
    secrets = {
        "HTTPS_PROXY": f"http://me:{TOKEN}@proxy.lan",
        "UV_INDEX_CORP_PASSWORD": TOKEN,
        "MY_TOKEN": TOKEN,
    }
    mirrors = {
        "UV_INDEX": f"corp=https://me:{TOKEN}@env.lan/",
        "YARN_REGISTRY": f"https://path.example/{TOKEN}/",
    }
    rig.configure(secrets | mirrors | {"PIP_EXTRA_INDEX_URL": "https://me:pass/word@slash.example/"})
    variables, files = prepared(rig)
    assert TOKEN not in repr((variables, files)) and "pass/word" not in repr(variables)
    hosts = "pip.lan 10.0.0.5:81 more.example npm.lan corp.example uv.lan conda.lan cargo.lan b.lan go.lan env.lan"
    assert [host for host in hosts.split() if not is_registry(host, rig.live)] == []
    others = "proxy.lan old.example upload.example 10.0.0.5:22 pip.lan:22 github.com"
    assert [host for host in others.split() if is_registry(host, rig.live)] == []
    assert variables["UV_INDEX"] == "corp=https://env.lan/"
    assert "index-url=https://pip.lan/simple\n" in files[".config/clawbus/pip/pip.conf"]
    assert "registry=https://npm.lan/\n@corp:registry=" in files[".config/clawbus/npmrc"]
    assert tomllib.loads(files[".config/clawbus/uv/uv.toml"]) == {
        "index": [{"url": "https://uv.lan/镜像", "default": True}]
    }
    assert tomllib.loads(files[".cargo/config.toml"])["source"]["crates-io"] == {"replace-with": "ours"}
    assert yaml.safe_load(files[".config/clawbus/.condarc"]) == {
        "channels": ["https://conda.lan/main", "conda-forge"]
    }


def test_the_owner_can_close_the_registries(rig):
    assert is_registry("pypi.org", rig.live)
    rig.home.config_file.write_text('{agents: {defaults: {model: "a/b"}}, tools: {web: {registries: false}}}')
    assert not is_registry("pypi.org", rig.live)


def test_a_granted_variable_keeps_its_password(rig):
    rig.configure(
        {"PIP_INDEX_URL": (url := f"https://me:{TOKEN}@pip.lan/"), "HTTPS_PROXY": "http://proxy.lan"}
    )
    assert prepared(rig, Grant(env=("PIP_INDEX_URL",)))[0]["PIP_INDEX_URL"] == url
    variables, _ = prepared(rig, Grant(network=True), direct=True)
    assert (variables["PIP_INDEX_URL"], variables["HTTPS_PROXY"]) == (url, "http://proxy.lan")


def test_a_broken_file_costs_only_its_own_mirrors(rig, caplog):
    rig.write(".config/uv/uv.toml", f"index = {TOKEN}")
    rig.write(".condarc", "- a list")
    rig.write(".npmrc", FILES[".npmrc"])
    assert is_registry("npm.lan", rig.live) and is_registry("pypi.org", rig.live)
    assert "uv.toml" in caplog.text and TOKEN not in caplog.text


def test_the_copies_follow_the_owner_but_spare_the_agents_own_files_and_symlinks(rig):
    rig.write(".cargo/config.toml", FILES[".cargo/config.toml"])
    rig.write(".config/go/env", FILES[".config/go/env"])
    prepared(rig)
    home = rig.home.root / "bench"
    (home / ".cargo/config.toml").write_text("mine")
    (home / ".config/clawbus/node_proxy.cjs").unlink()
    (home / ".config/clawbus/node_proxy.cjs").symlink_to(rig.home.config_file)
    config = rig.home.config_file.read_text()
    rig.write(".config/go/env", "")
    _, files = prepared(rig)
    assert (files[".cargo/config.toml"], files[".config/go/env"]) == ("mine", "")
    assert rig.home.config_file.read_text() == config and not is_registry("go.lan", rig.live)


def test_a_mirror_on_disk_is_readable_with_the_files_that_it_links_to_and_no_more(rig):
    rig.write(
        "my mirror/simple/a/index.html", '<a href="../../files/a.whl#sha256=1">a</a><a href="/etc/x">b</a>'
    )
    for path in ("my mirror/files/a.whl", "my mirror/private/key", "ca.pem", "wheels/b.whl"):
        rig.write(path, "")
    index = (rig.owner / "my mirror/simple").as_uri()
    rig.write(
        ".pip/pip.conf",
        f"[global]\nindex-url={index}\ncert=~/ca.pem\nfind-links={rig.owner}/wheels {rig.owner} /",
    )
    found = {str(path.relative_to(rig.owner)) for path in readable(rig.live)}
    assert found == {"my mirror/simple", "my mirror/files", "ca.pem", "wheels"}


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        (" GitHub.com. ", "github.com"),
        ("https://me@api.example.com:8443/v1?x", "api.example.com:8443"),
        ("example.com/path", "example.com"),
        ("*.example.com", "*.example.com"),
        ("例子.中国", "xn--fsqu00a.xn--fiqs8s"),
        ("0x7f.1:80", "127.0.0.1:80"),
        ("::1", "[::1]"),
    ],
)
def test_a_host_is_granted_in_one_spelling(text, entry):
    assert host_entry(text) == entry


@pytest.mark.parametrize("text", ["", "*", "*.com", "a b", "a.example:port", "a\u202e.example", "a..b"])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ClawbusError, match="not a host"):
        host_entry(text)


def test_a_private_host_cannot_be_asked_for_until_the_owner_lists_it(rig):
    rig.configure(fetch={"allowHosts": ["nas.lan:8080"]})
    hosts = ("a.example", "*.a.example", "nas.lan", "nas.lan:8080", "nas.lan:22", "10.0.0.1", "localhost:80")
    assert [host for host in hosts if host_problem(host, rig.live.current)] == list(hosts[4:])
