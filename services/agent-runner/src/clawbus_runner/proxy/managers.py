"""Reads each package manager's config files, and keeps only the settings that say where packages come from."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

Settings = dict[str, Any]

SETTINGS_FOLDER = ".config/clawbus"
"""In a command's HOME. What is there ranks below the agent's own settings and a project's."""


@dataclass(frozen=True)
class Manager:
    """A package manager: its public hosts, and where and how its mirrors are configured."""

    programs: str
    """It counts if one of these is installed. Empty means always."""
    hosts: str
    variables: str = ""
    """A pattern for the names of the variables that commands get."""
    files: tuple[str, ...] = ()
    """Weakest first. They may hold `~`, `$NAME` and a last `*`."""
    parse: Callable[[str], Settings] = lambda _: {}
    keys: str = ""
    """A pattern for the top-level keys that commands get."""
    target: str = ""
    """The file in a command's HOME that gets those keys."""
    render: Callable[[Settings], str] = lambda _: ""
    pointers: Mapping[str, str] = field(default_factory=dict)
    """Variables that lead the manager to `target`, as paths in HOME."""


def _parse_pip(text: str) -> Settings:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {
        name.replace("_", "-").removeprefix("--"): " ".join(value.split())
        for section in ("global", "download", "install")
        if section in parser
        for name, value in parser.items(section)
    }


def _parse_pairs(text: str) -> Settings:
    pairs = re.findall(r"(?m)^[ \t]*([^\s;#=]+)[ \t]*=[ \t]*(.*?)(?:[ \t]+[;#].*)?\s*$", text)
    return {name: value.strip("\"'") for name, value in pairs}


def _render_pairs(settings: Settings) -> str:
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def _parse_uv(text: str) -> Settings:
    settings = tomllib.loads(text)
    return settings | {"pip": _only(settings.get("pip", {}), _UV_KEYS)}


def _parse_cargo(text: str) -> Settings:
    settings = tomllib.loads(text)
    return {
        "source": settings.get("source", {}),
        "registries": {
            name: _only(each, "index|protocol") for name, each in settings.get("registries", {}).items()
        },
        "http": _only(settings.get("http", {}), "cainfo|check-revoke|multiplexing"),
        "proxy": settings.get("http", {}).get("proxy"),
    }


def _render_toml(settings: Settings) -> str:
    def inline(value: Any) -> str:
        if isinstance(value, dict):
            return (
                "{" + ", ".join(f"{json.dumps(name)} = {inline(each)}" for name, each in value.items()) + "}"
            )
        if isinstance(value, list):
            return "[" + ", ".join(map(inline, value)) + "]"
        return json.dumps(value, ensure_ascii=False, default=str)

    return "".join(f"{name} = {inline(value)}\n" for name, value in settings.items())


def _parse_yaml(text: str) -> Settings:
    return {str(name).lstrip(":"): value for name, value in (yaml.safe_load(text) or {}).items()}


def _parse_conda(text: str) -> Settings:
    settings = _parse_yaml(text)
    return settings | {"proxy": (settings.get("proxy_servers") or {}).get("https")}


def _parse_apt(text: str) -> Settings:
    lines = re.findall(r"(?mi)^[ \t]*(?:deb(?:-src)?[ \t]+(?:\[.*?\])?[ \t]*(\S+)|URIs:(.*))", text)
    return {"sources": [url for line in lines for url in " ".join(line).split()]}


def _only(settings: Settings, keys: str) -> Settings:
    return {name: value for name, value in settings.items() if re.fullmatch(keys, name)}


_PYPI = "pypi.org files.pythonhosted.org pypi.python.org"
_UV_KEYS = (
    "index|index-url|extra-index-url|find-links|no-index|index-strategy|allow-insecure-host|native-tls"
    "|system-certs|(python|pypy)-install-mirror|pip"
)
_NPM_KEYS = (
    "(@[^:/]+:)?registry|cafile|strict[-_]ssl|nodedir|disturl|[\\w-]+[-_](mirror|binary[-_](host|site))"
)

MANAGERS = (
    Manager(
        "",
        _PYPI,
        "PIP_((EXTRA_)?INDEX_URL|FIND_LINKS|NO_INDEX|TRUSTED_HOST|(DEFAULT_)?TIMEOUT)",
        (
            "/etc/xdg/pip/pip.conf",
            "/etc/pip.conf",
            "~/.pip/pip.conf",
            "~/Library/Application Support/pip/pip.conf",
            "$XDG_CONFIG_HOME/pip/pip.conf",
            "$PIP_CONFIG_FILE",
        ),
        _parse_pip,
        "(extra-)?index-url|find-links|no-index|trusted-host|cert|timeout",
        f"{SETTINGS_FOLDER}/pip/pip.conf",
        lambda settings: f"[global]\n{_render_pairs(settings)}",
        {"XDG_CONFIG_DIRS": SETTINGS_FOLDER},
    ),
    Manager(
        "",
        f"{_PYPI} releases.astral.sh",
        "UV_((DEFAULT_)?INDEX|(EXTRA_)?INDEX_URL|FIND_LINKS|INDEX_STRATEGY|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS"
        "|PYTHON_INSTALL_MIRROR|HTTP_TIMEOUT)",
        ("/etc/uv/uv.toml", "/etc/xdg/uv/uv.toml", "$XDG_CONFIG_HOME/uv/uv.toml", "$UV_CONFIG_FILE"),
        _parse_uv,
        _UV_KEYS,
        f"{SETTINGS_FOLDER}/uv/uv.toml",
        _render_toml,
        {"XDG_CONFIG_DIRS": SETTINGS_FOLDER},
    ),
    Manager(
        "",
        "registry.npmjs.org registry.npmjs.com registry.yarnpkg.com repo.yarnpkg.com nodejs.org",
        f"(?i:npm_config_({_NPM_KEYS}))|COREPACK_NPM_REGISTRY|YARN_(REGISTRY|NPM_REGISTRY_SERVER)|BUN_CONFIG_REGISTRY",
        (
            "/etc/npmrc",
            "/usr/etc/npmrc",
            "/usr/local/etc/npmrc",
            "/opt/homebrew/etc/npmrc",
            "$NPM_CONFIG_GLOBALCONFIG",
            "$npm_config_globalconfig",
            "$XDG_CONFIG_HOME/pnpm/rc",
            "~/.npmrc",
            "$NPM_CONFIG_USERCONFIG",
            "$npm_config_userconfig",
        ),
        _parse_pairs,
        _NPM_KEYS,
        f"{SETTINGS_FOLDER}/npmrc",
        _render_pairs,
        {"npm_config_globalconfig": f"{SETTINGS_FOLDER}/npmrc"},
    ),
    Manager(
        "cargo",
        "crates.io index.crates.io static.crates.io static.rust-lang.org",
        "CARGO_REGISTRIES_\\w+_(INDEX|PROTOCOL)|CARGO_HTTP_CAINFO|RUSTUP_(DIST_SERVER|UPDATE_ROOT)",
        ("$CARGO_HOME/config.toml", "$CARGO_HOME/config"),
        _parse_cargo,
        "source|registries|http",
        ".cargo/config.toml",
        _render_toml,
    ),
    Manager(
        "go",
        "proxy.golang.org sum.golang.org",
        "GO(PROXY|SUMDB|NOSUMDB|NOPROXY|PRIVATE|INSECURE)",
        ("~/Library/Application Support/go/env", "$XDG_CONFIG_HOME/go/env", "$GOENV"),
        _parse_pairs,
        "GO(PROXY|SUMDB|NOSUMDB|NOPROXY|PRIVATE|INSECURE)",
        ".config/go/env",
        _render_pairs,
    ),
    Manager(
        "conda mamba micromamba pixi",
        "conda.anaconda.org repo.anaconda.com conda-mapping.prefix.dev",
        "(CONDA|MAMBA)_(CHANNELS|CHANNEL_ALIAS|DEFAULT_CHANNELS|SSL_VERIFY)",
        (
            "/etc/conda/.condarc",
            "/etc/conda/condarc",
            "/etc/conda/condarc.d/*",
            "/etc/conda/.mambarc",
            "$CONDA_ROOT/.condarc",
            "$MAMBA_ROOT_PREFIX/.condarc",
            "$XDG_CONFIG_HOME/conda/.condarc",
            "~/.conda/.condarc",
            "~/.condarc",
            "~/.mambarc",
            "$CONDARC",
        ),
        _parse_conda,
        "(default_|custom_|custom_multi|mirrored_)?channels|channel_(alias|priority)|ssl_verify",
        f"{SETTINGS_FOLDER}/.condarc",
        yaml.safe_dump,
        {"CONDARC": f"{SETTINGS_FOLDER}/.condarc"},
    ),
    Manager(
        "gem",
        "rubygems.org index.rubygems.org",
        "",
        ("/etc/gemrc", "~/.gemrc"),
        _parse_yaml,
        "sources",
        f"{SETTINGS_FOLDER}/gemrc",
        lambda settings: yaml.safe_dump({f":{name}": value for name, value in settings.items()}),
        {"GEMRC": f"{SETTINGS_FOLDER}/gemrc"},
    ),
    Manager("apt-get", "", "", ("/etc/apt/sources.list", "/etc/apt/sources.list.d/*"), _parse_apt, "sources"),
    Manager("composer", "repo.packagist.org packagist.org"),
    Manager("deno", "jsr.io npm.jsr.io"),
)

DOWNLOAD_HOSTS = {
    "registry.npmmirror.com": "cdn.npmmirror.com",
    "npmmirror.com": "cdn.npmmirror.com registry.npmmirror.com",
    "pypi.tuna.tsinghua.edu.cn": "mirrors.tuna.tsinghua.edu.cn",
    "pypi.mirrors.ustc.edu.cn": "mirrors.ustc.edu.cn",
    "mirrors.ustc.edu.cn": "mirrors.tuna.tsinghua.edu.cn crates-io.proxy.ustclug.org",
    "download.pytorch.org": "download-r2.pytorch.org",
    "goproxy.cn": "sum.golang.google.cn",
}
"""Where well-known mirrors send a download."""

UNREADABLE = (OSError, ValueError, AttributeError, TypeError, configparser.Error, yaml.YAMLError)


def config_files(manager: Manager, environment: Mapping[str, str]) -> Iterable[Path]:
    """Yields the files that may hold a manager's settings, weakest first."""
    home = environment.get("HOME") or str(Path.home())
    defaults = {"XDG_CONFIG_HOME": f"{home}/.config", "CARGO_HOME": f"{home}/.cargo"}
    for written in manager.files:
        first, slash, rest = written.partition("/")
        if first:
            first = home if first == "~" else environment.get(first[1:]) or defaults.get(first[1:], "")
            if not first:
                continue
        path = Path(first + slash + rest)
        yield from sorted(path.parent.glob("*")) if path.name == "*" else [path]
