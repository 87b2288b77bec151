"""What a command gets in order to use the proxy and the mirrors, and what it is told of refusals."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events.grants import Grant
from clawbus_common.home.command_folder import CommandFolder
from clawbus_common.home.files import FileMissing, FileRefused, Folders
from clawbus_runner.proxy.hosts import named_host
from clawbus_runner.proxy.managers import SETTINGS_FOLDER
from clawbus_runner.proxy.paths import PORT
from clawbus_runner.proxy.registries import Registries, registries_of
from clawbus_runner.proxy.tickets import Task, Ticket, credentials

MOST_REFUSALS = 10
OWN_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
PROXY_VARIABLES = (
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
)
COPIED = "# Clawbus copies this from the owner's settings. Remove this line to keep your own changes.\n"
# The grant `network` passes these on as they are, with any password in them.
_MIRRORS = re.compile(
    r"(?i:npm_config_registry)|PIP_(INDEX_URL|TRUSTED_HOST)|UV_(DEFAULT_INDEX|INDEX_URL)|GOPROXY|HF_ENDPOINT"
)
_PROXIES = re.compile(r"(?i:(https?|all|no)_proxy)")


def prepare(
    live: LiveConfig,
    agent: Agent,
    command: CommandFolder,
    task: Task,
    grant: Grant,
    *,
    home: Path,
    home_inside: Path | None = None,
    direct: bool = False,
) -> dict[str, str]:
    """Writes the mirrors' settings into a command's HOME, and returns its variables for the network.

    `home_inside` is that folder as the command sees it. A `direct` command is on the host's own network.
    """
    registries, inside = registries_of(live), home_inside or home
    variables = registries.variables | {
        name: str(inside / path) for name, path in registries.pointers.items()
    }
    variables |= {
        name: value
        for name, value in live.environment.items()
        if (name in grant.env and name in variables)
        or (grant.network and _MIRRORS.fullmatch(name))
        or (direct and _PROXIES.fullmatch(name))
    }
    for path, text in registries.files.items():
        _write(home, path, COPIED + text if text and not path.startswith(SETTINGS_FOLDER) else text)
    options = []
    for name in ("node_memory.cjs",) if direct else ("node_memory.cjs", "node_proxy.cjs"):
        if _write(home, f"{SETTINGS_FOLDER}/{name}", _node_hook(name)):
            hook = str(inside / SETTINGS_FOLDER / name).replace("\\", "\\\\").replace('"', '\\"')
            options.append(f'--require "{hook}"')
    granted = live.environment.get("NODE_OPTIONS", "") if "NODE_OPTIONS" in grant.env else ""
    variables["NODE_OPTIONS"] = " ".join([*options, granted]).strip()
    if direct:
        return variables
    if "GOPROXY" in variables:
        # Go takes no proxy for a loopback address, unless it is spelled like this.
        variables["GOPROXY"] = re.sub(
            r"(?<=http://)(localhost|127\.0\.0\.1)(?=:)", "localhost.", variables["GOPROXY"]
        )
    ticket = Ticket(agent.id, task, command.id, grant.hosts)
    address = f"http://{credentials(ticket, live.home)}@127.0.0.1:{PORT}"
    unproxied = _unproxied(registries, grant)
    return (
        variables | dict.fromkeys(PROXY_VARIABLES, address) | {"no_proxy": unproxied, "NO_PROXY": unproxied}
    )


def readable(live: LiveConfig) -> list[Path]:
    """Returns the mirrors on disk and the certificates that a command must be able to read."""
    return registries_of(live).paths


def _unproxied(registries: Registries, grant: Grant) -> str:
    """Returns NO_PROXY. Where a loopback name may also mean the host, only the proxy can tell by the port."""
    on_host = {*(host for host, _ in registries.hosts), *(named_host(entry)[0] for entry in grant.hosts)}
    return ",".join(name for name in OWN_LOOPBACK if name not in on_host)


@cache
def _node_hook(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _write(home: Path, path: str, text: str) -> bool:
    """Brings a file in HOME up to date, unless the agent has made it its own. Says whether it holds `text` now."""
    folders, data = Folders(home), text.encode()
    with suppress(FileRefused):
        old = b""
        with suppress(FileMissing):
            old = folders.read(path, len(data) + len(COPIED))
        if old and not path.startswith(SETTINGS_FOLDER) and not old.startswith(COPIED.encode()):
            return False
        if old != data:
            folders.update(path, lambda _: data)
        return True
    return False


def note_refusal(command: CommandFolder, host: str, *, private: bool) -> None:
    """Records, for its result, that a command was refused a host."""
    line = f"{'private' if private else 'ungranted'} {host}"
    with suppress(OSError), (command.folder / "refused").open("a+", encoding="utf-8") as file:
        file.seek(0)
        if line not in (lines := file.read().splitlines()) and len(lines) < MOST_REFUSALS:
            file.write(f"{line}\n")


def refusals(command: CommandFolder) -> str:
    """Tells the model which hosts a command was refused, and what to do. It is empty if there were none."""
    try:
        lines = [line.partition(" ") for line in (command.folder / "refused").read_text("utf-8").splitlines()]
    except FileNotFoundError:
        return ""
    groups = {
        private: [host for kind, _, host in lines if (kind == "private") == private]
        for private in (False, True)
    }
    return " ".join(refusal(", ".join(hosts), private=private) for private, hosts in groups.items() if hosts)


def refusal(hosts: str, *, private: bool) -> str:
    """Words a refusal for the model."""
    if private:
        return f"Refused, as private or local: {hosts}. Only the owner can open that, in tools.web.fetch.allowHosts."
    return f"Refused, as not granted: {hosts}. To ask the owner, set needs.hosts."
