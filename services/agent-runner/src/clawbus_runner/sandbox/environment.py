"""The variables that a command gets."""

import re
from collections.abc import Mapping
from pathlib import Path

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import SECRET_NAME
from clawbus_common.events.grants import Grant

_HARMLESS = re.compile(r"LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|(JAVA|RUSTUP)_HOME|GOROOT|PYENV_(ROOT|VERSION)")
_ROUTES = re.compile(
    r"(?i:(https?|all|no)_proxy|npm_config_registry)|PIP_(INDEX_URL|TRUSTED_HOST)|UV_(DEFAULT_INDEX|INDEX_URL)"
    r"|GOPROXY|HF_ENDPOINT"
)
OWN_VARIABLES = ("CLAWBUS_BUS_", "CLAWBUS_GATEWAY_")
CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|PIP_CERT")
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}


def owner_environment(live: LiveConfig) -> dict[str, str]:
    """Returns the gateway's variables, but for those that would let a command use the gateway or the bus."""
    config = live.current
    tokens = list(filter(None, (config.gateway.auth.token, config.bus.token, live.bus_token)))
    return {
        name: value
        for name, value in live.environment.items()
        if not name.startswith(OWN_VARIABLES)
        and not any(token == value or (len(token) >= 8 and token in value) for token in tokens)
    }


def search_path(owner_variables: Mapping[str, str], writable: list[Path]) -> list[Path]:
    """Returns PATH without the folders in which a command could plant a program for a granted one to run."""
    folders = map(Path, owner_variables.get("PATH", "/usr/local/bin:/usr/bin:/bin").split(":"))
    return [
        folder
        for folder in dict.fromkeys(folders)
        if folder.is_absolute()
        and not any(way.is_relative_to(root) for root in writable for way in (folder, folder.resolve()))
    ]


def confined_environment(owner_variables: Mapping[str, str], grant: Grant, scratch: Path) -> dict[str, str]:
    """Returns only harmless variables and those that are granted, with a private HOME and TMPDIR."""
    patterns = [_HARMLESS, *([_ROUTES, CERTIFICATES] if grant.network else [])]
    kept = {
        name: value
        for name, value in owner_variables.items()
        if name in grant.env or any(pattern.fullmatch(name) for pattern in patterns)
    }
    defaults = {"LANG": "C.UTF-8"}
    if (rustup := Path.home() / ".rustup").exists():
        defaults["RUSTUP_HOME"] = str(rustup)
    return defaults | kept | _UNATTENDED | {"HOME": str(scratch / "home"), "TMPDIR": str(scratch / "tmp")}


def unconfined_environment(
    owner_variables: Mapping[str, str], grant: Grant, *, with_keys: bool
) -> dict[str, str]:
    """Returns the owner's variables. Secrets are left out unless they are granted, or `with_keys` is set."""
    return {
        name: value
        for name, value in owner_variables.items()
        if with_keys or name in grant.env or not SECRET_NAME.search(name)
    } | _UNATTENDED
