"""What of the system a confined command may read."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from clawbus_runner.sandbox.confinement import seatbelt
from clawbus_runner.sandbox.plan import bare_policy, python_running

# Other processes' command lines can hold secrets, and so can /etc, /opt and /var: these are named by part.
_SYSTEM = {
    "/": "usr bin sbin lib lib32 lib64 libx32 nix/store snap",
    "/etc": "alternatives passwd group nsswitch.conf hosts host.conf hostname resolv.conf gai.conf services "
    "protocols ld.so.* ld-musl-* localtime timezone locale.* os-release debian_version shells terminfo "
    "inputrc mime.types magic fonts papersize ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs "
    "pki/tls/openssl.cnf pki/ca-trust ca-certificates crypto-policies gnutls gitconfig gitattributes "
    "wgetrc tmux.conf vim nanorc mtab python3* perl java* maven ImageMagick* texmf groff R libreoffice",
    "/var": "cache/fontconfig lib/texmf lib/ghostscript",
    "/proc": "cpuinfo meminfo stat loadavg uptime version filesystems sys/vm sys/kernel/osrelease",
    "/sys": "devices/system/cpu fs/cgroup kernel/mm/transparent_hugepage",
}
_MACOS = {
    "/": "System/Library System/Cryptexes System/Volumes/Preboot/Cryptexes Applications/Xcode*.app",
    "/Library": "Apple Developer Frameworks Java Fonts Preferences/com.apple.dt.Xcode.plist",
    "/private/var": "db/timezone db/dyld db/xcode_select_link select",
    "/opt/homebrew/etc": "openssl* ca-certificates gitconfig fonts",
}
# The rest of an installation may be private, as are ~/.cargo/credentials.toml and ~/.local/share.
_BESIDE_PROGRAMS = (
    "bin lib lib64 libexec include share versions version plugins installs pyenv.d rbenv.d completions "
    "pyvenv.cfg Cellar opt Frameworks ssl/cacert.pem conf pkg/tool pkg/include src VERSION go.env"
)
_IN_USERS_HOME = (
    ".local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs .local/pipx/venvs "
    ".local/share/mise/installs .rustup"
)


@cache
def landlock_version() -> int | None:
    """Tries confinement once. Returns Landlock's version, 0 on macOS, or None where it does not work."""
    with suppress(OSError, ValueError):
        if sys.platform == "darwin":
            return _try_seatbelt()
        return _printed_by(python_running("clawbus_runner.sandbox.confinement.launch", "probe"))
    return None


@cache
def has_namespaces() -> bool:
    """Tries once whether a workbench can have namespaces here."""
    with suppress(OSError, ValueError):
        return bool(_printed_by(python_running("clawbus_runner.sandbox.workbench.holder", "probe")))
    return False


def _try_seatbelt() -> int:
    """Checks that a confined command can read the system's files, and not one that is made for the trial."""
    with tempfile.NamedTemporaryFile(prefix="clawbus-") as file:
        hidden = Path(file.name).resolve()
        readable = list(map(str, without(system_paths([]), [hidden])))
        script = '! /bin/cat "$0" && /bin/ls /usr/bin >/dev/null && echo 0'
        return _printed_by(seatbelt.wrap(["/bin/sh", "-c", script, str(hidden)], bare_policy(readable, 0)))


def _printed_by(trial: list[str]) -> int:
    return int(subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, cwd="/").stdout)


def system_paths(search_path: Iterable[Path]) -> list[Path]:
    """Returns the system's programs and those on the search path, with what they need to run."""
    users_home = Path.home().resolve()
    places = _SYSTEM | {str(users_home): _IN_USERS_HOME}
    found = [path for folder, names in places.items() for path in _matching(Path(folder), names)]
    if sys.platform == "darwin":
        found += [path for folder, names in _MACOS.items() for path in _matching(Path(folder), names)]
    for folder in search_path:
        found += _installation(folder.resolve(), users_home)
    real = {Path(os.path.realpath(path)) for path in found}
    real = {path for path in real if not users_home.is_relative_to(path) or path == Path("/usr")}
    return sorted(path for path in real if real.isdisjoint(path.parents))


def aliases(search_path: Iterable[Path]) -> dict[str, str]:
    """Returns the symlinks on the way to programs and to the user's home, each with its real target."""
    ends = [*search_path, Path.home(), *map(Path("/").joinpath, _SYSTEM["/"].split())]
    ways = sorted({way for end in ends for way in (end, *end.parents)})
    return {str(way): os.path.realpath(way) for way in ways if os.path.islink(way)}  # noqa: PTH114 - never raises


def _installation(programs: Path, users_home: Path) -> Iterator[Path]:
    yield programs
    root = programs.parent
    if programs.name not in ("bin", "shims") or root in (Path("/"), users_home, users_home / ".local"):
        return
    # A project's own bin folder says nothing about its sources or settings.
    names = set(_BESIDE_PROGRAMS.split())
    if not (root / "go.env").exists():
        names.remove("src")
    if not (programs / "java").exists() and not (programs / "mvn").exists():
        names.remove("conf")
    yield from (path for path in _matching(root, " ".join(names)) if not path.is_symlink())
    if (root / "pyvenv.cfg").exists() and (python := (programs / "python").resolve()).parent != programs:
        yield from _installation(python.parent, users_home)


def _matching(folder: Path, names: str) -> Iterator[Path]:
    for name in names.split():
        with suppress(OSError):
            yield from folder.glob(name) if "*" in name else filter(Path.exists, [folder / name])


def without(paths: Iterable[Path], holes: list[Path]) -> Iterator[Path]:
    """Yields the paths with the `holes` taken out.

    An allow-list cannot leave out a subfolder, so a folder that holds one is replaced by its other parts.
    """
    for path in paths:
        if any(path.is_relative_to(hole) for hole in holes):
            continue
        if any(hole.is_relative_to(path) for hole in holes):
            with suppress(OSError):
                yield from without((part for part in path.iterdir() if not part.is_symlink()), holes)
        else:
            yield path
