"""The variables that a command gets."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import SECRET_NAME
from clawbus_common.events.grants import Grant

_HARMLESS = re.compile(r"LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|(JAVA|RUSTUP)_HOME|GOROOT|PYENV_(ROOT|VERSION)")
OWN_VARIABLES = ("CLAWBUS_BUS_", "CLAWBUS_GATEWAY_")
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
TERMINAL = {"TERM": "xterm-256color"}
# The system's packages cannot be written to, so pip may as well install beside them, in HOME.
_INSTALLING = {
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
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


def with_venvs_last(programs: list[Path]) -> list[Path]:
    """Moves virtual environments to the end of PATH, behind the Python of each: `pip --user` fails in one."""
    venvs = [folder for folder in programs if os.path.exists(folder.parent / "pyvenv.cfg")]  # noqa: PTH110
    bases = [Path(os.path.realpath(folder / "python")).parent for folder in venvs]
    others = [folder for folder in programs if folder not in venvs]
    return list(dict.fromkeys([*others, *bases, *venvs]))


def confined_environment(
    owner_variables: Mapping[str, str], grant: Grant, *, path: list[Path], home: Path, tmp: Path
) -> dict[str, str]:
    """Returns only harmless variables and those that are granted, with the workbench's folders."""
    kept = {
        name: value
        for name, value in owner_variables.items()
        if name in grant.env or _HARMLESS.fullmatch(name)
    }
    defaults = _INSTALLING | {"LANG": "C.UTF-8", "NPM_CONFIG_PREFIX": str(home / ".local")}
    if shell := shutil.which("bash", path=owner_variables.get("PATH")):
        defaults["SHELL"] = shell
    if any(folder.name == "shims" for folder in path):
        # pyenv's pip would fail after each installation, since it cannot rewrite the owner's shims.
        defaults["BASH_FUNC_pyenv-rehash%%"] = "() { :; }"
    if (rustup := Path.home() / ".rustup").exists():
        defaults["RUSTUP_HOME"] = str(rustup)
    own = {"PATH": ":".join(map(str, path)), "HOME": str(home), "TMPDIR": str(tmp), "TMUX_TMPDIR": str(tmp)}
    return defaults | kept | _UNATTENDED | own


def unconfined_environment(
    owner_variables: Mapping[str, str], grant: Grant, *, with_keys: bool
) -> dict[str, str]:
    """Returns the owner's variables. Secrets are left out unless they are granted, or `with_keys` is set."""
    return {
        name: value
        for name, value in owner_variables.items()
        if with_keys or name in grant.env or not SECRET_NAME.search(name)
    } | _UNATTENDED
