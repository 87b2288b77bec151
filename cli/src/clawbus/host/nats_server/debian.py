"""Downloads the server from a suite of Debian, and installs nothing.

apt does the work with a private list of sources, so it needs no root, uses the machine's own proxy, and checks
Debian's signature. It also finds the file's name, which changes with each of Debian's updates.
"""

import platform
import shutil
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from clawbus.host.nats_server.finding import PROGRAM
from clawbus_common.bus.nats_versions import OLDEST, RELEASE
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

SUITES = {RELEASE: "forky", OLDEST: "trixie"}
"""Where each version was last seen. A suite may have moved on to a later one."""
ARCHIVE = "http://deb.debian.org"
MIRROR_VARIABLE = "CLAWBUS_DEBIAN_MIRROR"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
INDEX_SHARE = 0.6
SETTINGS = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Default-Release;
APT::Status-Fd "1";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
Dir::Etc::SourceParts "-";
Dir::Etc::Preferences "-";
Dir::Etc::PreferencesParts "-";
"""
"""The hooks are for the system's own lists, and a pin must not hide the one package that is wanted."""


def has_apt() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


def is_debian() -> bool:
    return has_apt() and _system().get("ID") == "debian"


def download(
    suite: str, folder: Path, environment: Mapping[str, str], on_progress: Callable[[float], None]
) -> Path:
    """Returns the program, within `folder`. `on_progress` gets the share that is done."""
    # apt reads a proxy's variable only in lower case.
    proxies = {name.lower(): value for name, value in environment.items() if name.endswith("_PROXY")}
    apt = Apt(folder, {**proxies, **environment, "LC_ALL": "C"})
    # Ubuntu lacks Debian's keys, and has them as a package of its own.
    keyring = KEYRING if KEYRING.exists() else apt.unpack(KEYRING.stem) / KEYRING.relative_to("/")
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "apt.conf").write_text(SETTINGS)
    places = {"Dir::Etc::SourceList": "sources.list", "Dir::State::Lists": "lists", "Dir::Cache": "."}
    options = ["-c", "apt.conf", *(f"-o{key}={folder / name}" for key, name in places.items())]
    # A source's options cannot hold a space, so the key is named by a setting.
    options += [f"-oDir::Etc::Trusted={keyring}", f"-oDir::Etc::TrustedParts={folder / 'keys'}"]
    (folder / "keys").mkdir()
    shutil.copyfile(keyring, folder / "keys" / keyring.name)
    failures = []
    for mirror in _mirrors(apt):
        (folder / "sources.list").write_text(f"deb [target=Packages] {mirror} {suite} main\n")
        try:
            apt.run(*options, "update", "--error-on=any", on_progress=lambda x: on_progress(x * INDEX_SHARE))
            files = apt.unpack(
                f"{PROGRAM}/{suite}",
                *options,
                on_progress=lambda share: on_progress(INDEX_SHARE + share * (1 - INDEX_SHARE)),
            )
        except ClawbusError as error:
            failures.append(error)
            continue
        if program := next(files.glob(f"usr/*bin/{PROGRAM}"), None):
            return program
    raise failures[0] if failures else ClawbusError(tr("the package holds no {program}", program=PROGRAM))


@dataclass(frozen=True)
class Apt:
    """Runs apt-get in a private folder."""

    folder: Path
    environment: Mapping[str, str]

    def run(self, *arguments: str, on_progress: Callable[[float], None] = lambda _: None) -> list[str]:
        """Runs apt-get, and returns the lines that it prints."""
        lines = []
        with TemporaryFile() as complaints:
            with subprocess.Popen(
                ["apt-get", "-qq", *arguments],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
                text=True,
                errors="replace",
            ) as process:
                for line in process.stdout or ():
                    if line.startswith("dlstatus:"):
                        on_progress(float(line.split(":")[2]) / 100)
                    else:
                        lines.append(line.strip())
            if process.returncode:
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").splitlines()
                cause = next((line[3:] for line in said if line.startswith("E: ")), tr("apt-get failed"))
                raise ClawbusError(cause)
        return lines

    def unpack(
        self, package: str, *options: str, on_progress: Callable[[float], None] = lambda _: None
    ) -> Path:
        """Returns the folder that holds the package's files."""
        self.run(*options, "download", package, on_progress=on_progress)
        name = package.partition("/")[0]
        for archive in self.folder.glob(f"{name}_*.deb"):
            command = ["dpkg-deb", "--extract", archive.name, name]
            result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
            if result.returncode:
                raise ClawbusError(result.stderr.strip())
        return self.folder / name


def _mirrors(apt: Apt) -> list[str]:
    """Returns the mirror that was asked for, or else the machine's own and then Debian's."""
    if chosen := apt.environment.get(MIRROR_VARIABLE):
        return [f"{chosen.rstrip('/')}/debian/"]
    own, lines = (_system().get("VERSION_CODENAME"), "stable", "testing"), []
    if is_debian():
        with suppress(ClawbusError):
            lines = apt.run(
                "indextargets", "--no-release-info", "--format", "$(COMPONENT) $(RELEASE) $(REPO_URI)"
            )
    sources = (line.split(" ", 2) for line in lines)
    found = [uri for part, suite, uri in sources if part == "main" and suite in own and "debian" in uri]
    return list(dict.fromkeys([*found, f"{ARCHIVE}/debian/"]))


def _system() -> dict[str, str]:
    with suppress(OSError):
        return platform.freedesktop_os_release()
    return {}
