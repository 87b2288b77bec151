"""Hides some paths from this process, and then becomes a server's program. It uses no third-party package.

With namespaces, the home is covered by an empty folder into which its open parts are mounted. Without them,
Landlock allows everything else. Both also close the /proc entries of all processes outside.
"""

import json
import os
import signal
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

from clawbus_runner.sandbox.confinement import landlock, libc
from clawbus_runner.sandbox.confinement.readable_paths import without

Method = Literal["namespaces", "landlock"]

NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000
READ_ONLY, REMOUNT, BIND, RECURSIVE = 1, 32, 4096, 16384
MAKE_SOCKET = 1 << 9
# Each reads files or memory past Landlock: DAC_READ_SEARCH, SYS_MODULE, SYS_RAWIO, SYS_PTRACE, SYS_ADMIN, PERFMON, BPF.
PRYING_CAPABILITIES = sum(1 << bit for bit in (2, 16, 17, 19, 21, 38, 39))
CANNOT_START = 126


class Hiding(TypedDict):
    """What to hide, and how. All paths are real."""

    method: Method
    home: str
    """Whatever appears directly in it later is hidden too."""
    hidden: list[str]


def main() -> None:
    """Takes a `Hiding` as JSON, and then a command line."""
    # Python has added to its own copy.
    entries = (
        entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0") if entry
    )
    variables = {name: value for name, _, value in entries}
    try:
        _hide(json.loads(sys.argv[1]))
    except OSError as error:
        print(f"Clawbus could not hide its home from this program: {error}", file=sys.stderr)
        sys.exit(CANNOT_START)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(sys.argv[2], sys.argv[2:], variables)


def probe() -> None:
    """Prints the best method that works here, if any does."""
    with tempfile.TemporaryDirectory(prefix="clawbus-") as folder:
        home = Path(folder).resolve()
        (secret := home / "secret").touch()
        (home / "open").touch()
        methods: tuple[Method, ...] = ("namespaces", "landlock")
        for method in methods:
            if not (child := os.fork()):
                try:
                    _hide(Hiding(method=method, home=str(home), hidden=[str(secret)]))
                    (home / "open").read_bytes()
                    with suppress(FileNotFoundError, PermissionError):
                        secret.read_bytes()
                        os._exit(1)
                    os._exit(0)
                finally:
                    os._exit(1)
            if not os.waitpid(child, 0)[1]:
                print(method)
                return


def _hide(hiding: Hiding) -> None:
    home, hidden = Path(hiding["home"]), [Path(path) for path in hiding["hidden"]]
    if hiding["method"] == "landlock":
        return _allow_all_but(hidden)
    workdir = Path.cwd()
    _enter_namespaces(NEW_USERS | NEW_MOUNTS)
    _cover_home(home, hidden)
    for path in hidden:
        if not path.is_relative_to(home) and path.is_dir():
            libc.call("mount", b"tmpfs", bytes(path), b"tmpfs", READ_ONLY, b"mode=700")
        elif not path.is_relative_to(home) and path.exists():
            libc.call("mount", b"/dev/null", bytes(path), None, BIND, None)
    if os.geteuid() == 0:
        _enter_namespaces(NEW_USERS)  # Root could otherwise take the covers off.
    os.chdir(workdir)  # The old one still leads up to the real home.
    return None


def _enter_namespaces(kinds: int) -> None:
    """Enters a user namespace as the same user. Root keeps all ids, which only a process outside may map."""
    maps = {"uid_map": f"{os.geteuid()} {os.geteuid()} 1", "gid_map": f"{os.getegid()} {os.getegid()} 1"}
    if os.geteuid() == 0:
        for name in maps:
            ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
            maps[name] = "".join(f"{first} {first} {count}\n" for first, _, count in ranges)
    else:
        maps = {"setgroups": "deny"} | maps
    waiting, entered = os.pipe()
    if not (mapper := os.fork()):
        try:
            os.close(entered)
            os.read(waiting, 1)
            for name, text in maps.items():
                Path(f"/proc/{os.getppid()}/{name}").write_text(text)
            os._exit(0)
        finally:
            os._exit(1)
    try:
        libc.call("unshare", kinds)
    finally:
        os.close(entered)
        os.close(waiting)
        failed = os.waitpid(mapper, 0)[1]
    if failed:
        raise PermissionError("user ids cannot be mapped")


def _cover_home(home: Path, hidden: list[Path]) -> None:
    """Covers the whole home, since a mount over one file falls off when that file is saved anew."""
    parts = {}
    for path in without([home], hidden):
        with suppress(FileNotFoundError):
            parts[path] = os.open(path, os.O_PATH)
    links = {path: path.readlink() for path in home.iterdir() if path.is_symlink()}
    libc.call("mount", b"tmpfs", bytes(home), b"tmpfs", 0, b"mode=700")
    for path, target in links.items():
        path.symlink_to(target)
    for path, descriptor in parts.items():
        source = Path(f"/proc/self/fd/{descriptor}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            path.mkdir()
        else:
            path.touch()
        with suppress(FileNotFoundError):
            libc.call("mount", bytes(source), bytes(path), None, BIND | RECURSIVE, None)
        os.close(descriptor)
    # What a program wrote there would otherwise be lost in silence.
    libc.call("mount", None, bytes(home), None, REMOUNT | BIND | READ_ONLY, None)


def _allow_all_but(hidden: list[Path]) -> None:
    # The first version lets no file move between folders, which npm and most others need.
    if (version := landlock.version()) < 2:
        raise OSError("Landlock is missing or too old")
    rights = (1 << (14 if version == 2 else 15)) - 1
    rights &= ~(landlock.EXECUTE | landlock.READ_DIR | MAKE_SOCKET)
    attributes = struct.pack("Q", rights)
    ruleset = libc.call("syscall", landlock.CREATE_RULESET, attributes, len(attributes), 0)
    for path in without([Path("/")], hidden):
        landlock.allow(ruleset, str(path), rights)
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    libc.call("syscall", landlock.RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    landlock.keep_capabilities(~PRYING_CAPABILITIES)
