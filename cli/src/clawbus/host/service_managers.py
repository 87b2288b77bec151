"""Has systemd or launchd run a home's watcher: the user's own manager, or the system's for root."""

import getpass
import hashlib
import os
import plistlib
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from clawbus.host.watcher import WATCHER
from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

IS_MAC = sys.platform == "darwin"
IS_ROOT = os.geteuid() == 0
SYSTEM_UNITS = Path("/etc/systemd/system")
SYSTEM_DAEMONS = Path("/Library/LaunchDaemons")
STOP_SECONDS = 30
INHERITED = ("HOME", "PATH", "LANG", "LC_ALL", "TZ", "XDG_CACHE_HOME")
"""Others can read a unit, so it holds nothing secret."""

UNIT = """\
# Written by `clawbus gateway install`. Put your own settings in a drop-in, with `systemctl edit`.
[Unit]
Description=Clawbus gateway for {home}
{needs}
[Service]
ExecStart={command}
{environment}
Restart=on-failure
RestartSec=5
KillMode=mixed
TimeoutStopSec={stop_seconds}
# A command that runs out of memory must not take the gateway with it.
OOMPolicy=continue

[Install]
WantedBy={target}
"""


class ManagerRefused(ClawbusError):
    """systemd or launchd is missing, or one of its commands failed."""


class Systemd:
    """A home's systemd unit."""

    manager = "systemd"

    def __init__(self, home: Home) -> None:
        self._home = home
        self.name = f"clawbus-{_tag(home)}.service"
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.file = (SYSTEM_UNITS if IS_ROOT else settings / "systemd/user") / self.name
        # The colon turns off the expansion of variables.
        self._command = " ".join(map(_quoted, (f":{WATCHER[0]}", *WATCHER[1:])))

    def definition(self) -> bytes:
        variables = _environment(self._home).items()
        unit = UNIT.format(
            home=_quoted(str(self._home.root)),
            needs="Wants=network-online.target\nAfter=network-online.target\n" if IS_ROOT else "",
            command=self._command,
            environment="\n".join(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables),
            stop_seconds=STOP_SECONDS,
            target="multi-user.target" if IS_ROOT else "default.target",
        )
        return os.fsencode(unit)

    def runs_this_installation(self) -> bool:
        return os.fsencode(self._command) in self.file.read_bytes()

    def enable(self) -> str:
        """Says when the service will run."""
        self._systemctl("daemon-reload")
        self._systemctl("enable", self.name)
        if not IS_ROOT:
            try:
                _call("loginctl", "--no-ask-password", "enable-linger")
            except ManagerRefused:
                fix = f"sudo loginctl enable-linger {getpass.getuser()}"
                return tr("It runs only while you are logged in. To have it run from boot: `{fix}`.", fix=fix)
        return tr("It starts at boot.")

    def remove(self) -> None:
        with suppress(ManagerRefused):
            self._systemctl("disable", self.name)
        self.file.unlink()
        with suppress(ManagerRefused):
            self._systemctl("daemon-reload")

    def start(self) -> None:
        self._systemctl("start", self.name)

    def stop(self) -> None:
        self._systemctl("stop", self.name)

    def _systemctl(self, *words: str) -> None:
        _call("systemctl", *(() if IS_ROOT else ("--user",)), *words)


class Launchd:
    """A home's launchd job."""

    manager = "launchd"

    def __init__(self, home: Home) -> None:
        self._home = home
        self.name = f"clawbus.gateway.{_tag(home)}"
        folder = SYSTEM_DAEMONS if IS_ROOT else Path.home() / "Library/LaunchAgents"
        self.file = folder / f"{self.name}.plist"
        self._domain = "system" if IS_ROOT else f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.name}"

    def definition(self) -> bytes:
        return plistlib.dumps(
            {
                "Label": self.name,
                "ProgramArguments": WATCHER,
                "EnvironmentVariables": _environment(self._home),
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ExitTimeOut": STOP_SECONDS,
                # launchd's own limit of 256 is too few for the search index and a busy port.
                "SoftResourceLimits": {"NumberOfFiles": 8192},
            }
        )

    def runs_this_installation(self) -> bool:
        with suppress(Exception):  # plistlib passes on whatever its parsers raise.
            return tuple(plistlib.loads(self.file.read_bytes())["ProgramArguments"]) == WATCHER
        return False

    def enable(self) -> str:
        _call("launchctl", "enable", self._target)
        return tr("It starts at boot.") if IS_ROOT else tr("It starts when you log in.")

    def remove(self) -> None:
        self.file.unlink()

    def start(self) -> None:
        """Starts the job by loading it. One that is loaded but has ended is unloaded first, so its file is read
        anew.
        """
        with suppress(ManagerRefused):
            self.stop()
        _call("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        _call("launchctl", "bootout", self._target)


SystemService = Systemd | Launchd


def service_for(home: Home) -> SystemService:
    """Returns the home's service on this system, installed or not."""
    return Launchd(home) if IS_MAC else Systemd(home)


def installed_service(home: Home) -> SystemService | None:
    service = service_for(home)
    return service if service.file.exists() else None


def install(service: SystemService) -> str:
    """Says when the service will run. One that the manager refuses leaves no new file."""
    is_new = not service.file.exists()
    durable.make_folder(service.file.parent)
    durable.write(service.file, service.definition())
    service.file.chmod(0o644)
    try:
        return service.enable()
    except ManagerRefused:
        if is_new:
            service.file.unlink()
        raise


def _tag(home: Home) -> str:
    return hashlib.sha256(os.fsencode(home.root)).hexdigest()[:8]


def _environment(home: Home) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return {"CLAWBUS_HOME": str(home.root), **inherited}


def _quoted(word: str) -> str:
    escapes = {code: f"\\x{code:02x}" for code in (*range(0x20), 0x7F)}
    escapes |= {ord("\\"): "\\\\", ord('"'): '\\"', ord("%"): "%%"}
    return f'"{word.translate(escapes)}"'


def _call(*command: str) -> None:
    shown = " ".join(command)
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=3 * STOP_SECONDS, check=False
        )
    except FileNotFoundError:
        raise ManagerRefused(tr("This machine has no {command}.", command=command[0])) from None
    except subprocess.TimeoutExpired:
        raise ManagerRefused(tr("`{shown}` did not finish.", shown=shown)) from None
    if result.returncode:
        raise ManagerRefused(
            tr(
                "`{shown}` failed: {stderr}",
                shown=shown,
                stderr=result.stderr.decode(errors="replace").strip(),
            )
        )
