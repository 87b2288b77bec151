"""Linux's namespaces: those that a workbench's commands share, and the view of files that each gets."""

import fcntl
import os
import re
import socket
import stat
import struct
from contextlib import suppress
from pathlib import Path

from clawbus_runner.sandbox.confinement import libc
from clawbus_runner.sandbox.plan import SandboxPolicy

MOUNTS, IPC, USERS, PROCESSES, NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
NO_SUID, NO_DEVICES, NO_EXEC, MOVE, RECURSIVE, SLAVE = 2, 4, 8, 0x2000, 0x4000, 0x80000
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
AT_FDCWD, AT_EMPTY_PATH, AT_RECURSIVE = -100, 0x1000, 0x8000
SIOCSIFFLAGS, UP = 0x8914, 1

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
SHARED = ("/dev/shm", "/dev/pts")
_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}
# These are many small parts, linked to one another. Landlock says which may be read.
_WHOLE = ("/etc", "/sys", "/proc")
# These tell of the host, and root can read them even without capabilities.
_HIDDEN = ("/proc/cmdline", "/proc/keys", "/proc/timer_list", "/proc/vmallocinfo")
TMP = "/tmp"


def enter() -> None:
    """Gives this process's children a process table of their own. Root does without a user namespace if it may."""
    try:
        libc.call("unshare", MOUNTS | IPC | PROCESSES)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        libc.call("unshare", USERS | MOUNTS | IPC | PROCESSES)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def furnish() -> None:
    """Mounts /proc, the terminals and the shared memory. The first process of the new table calls this."""
    _mount(None, "/", RECURSIVE | SLAVE)
    _mount("proc", "/proc", NO_SUID | NO_DEVICES | NO_EXEC)
    _mount("devpts", "/dev/pts", NO_SUID | NO_EXEC, "newinstance,ptmxmode=666,mode=600,max=256")
    _mount("tmpfs", "/dev/shm", NO_SUID | NO_DEVICES, "mode=1777")


def limit(memory: int, processes: int) -> None:
    """Has the kernel bound the workbench's shared memory and, where it can, its process table."""
    remount = 0x20
    _mount(None, "/dev/shm", remount | NO_SUID | NO_DEVICES, f"size={memory // 2}")
    # Before Linux 6.14, this setting is the whole machine's.
    if [*map(int, re.findall(r"\d+", os.uname().release)[:2])] >= [6, 14]:
        with suppress(OSError):
            Path("/proc/sys/kernel/pid_max").write_text(str(2 * processes + 400))


def enter_new_network() -> None:
    """Leaves this process with nothing but a loopback, on which any port may be used."""
    libc.call("unshare", NETWORK)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP))
    with suppress(OSError):
        Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")


def join_network(namespace: int) -> None:
    libc.call("setns", namespace, NETWORK)


def show_only(policy: SandboxPolicy) -> None:
    """Gives this process a root that holds the policy's paths and no others. What is not writable is read-only."""
    libc.call("unshare", MOUNTS)
    writable = _outermost([*policy["writable"], *SHARED])
    readable = _outermost([*policy["readable"], *_WHOLE, *DEVICES])
    trees = {path: _copy(path, read_only=True) for path in readable if not _is_inside(path, writable)}
    trees |= {path: _copy(path, read_only=False) for path in writable}
    trees |= {path: _copy("/dev/null", read_only=True) for path in _HIDDEN if os.access(path, os.F_OK)}
    own_tmp = TMP not in trees
    if own_tmp:
        trees[TMP] = _copy(policy["tmp"], read_only=False)

    _mount("tmpfs", TMP, NO_SUID | NO_DEVICES, "mode=755")
    os.chdir(TMP)
    libc.call("mount", b".", b"/", None, MOVE, None)
    # From here on, no symlink that a command has planted leads to the host's files.
    os.chroot(".")
    frames = ["/"]
    for path, tree in sorted(trees.items()):
        if tree is None:
            continue
        top = "/".join(path.split("/")[:3])
        if (
            own_tmp
            and path.startswith(f"{TMP}/")
            and not _is_inside(top, [*trees.keys() - {TMP}, *frames[1:]])
        ):
            # The folders on the way to it must not seem to be the command's own.
            _make_target(top, is_folder=True)
            _mount("tmpfs", top, NO_SUID | NO_DEVICES, "mode=755")
            frames.append(top)
        _make_target(path, is_folder=stat.S_ISDIR(os.fstat(tree).st_mode))
        libc.call("syscall", MOVE_MOUNT, tree, b"", AT_FDCWD, os.fsencode(path), 4)
        os.close(tree)
    for path, target in (_LINKS | policy["aliases"]).items():
        with suppress(OSError):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).symlink_to(target)
    for frame in frames:
        _make_read_only(AT_FDCWD, os.fsencode(frame), 0)


def _is_inside(path: str, folders: list[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))


def _outermost(paths: list[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(paths, key=lambda each: each.split("/")):
        if not _is_inside(path, kept[-1:]):
            kept.append(path)
    return kept


def _copy(path: str, *, read_only: bool) -> int | None:
    """Returns a copy of the mounts at a path, which is yet to be attached, or None if the path is not there."""
    if (source := libc.open_real(path)) is None:
        return None
    tree = libc.call("syscall", OPEN_TREE, source, b"", 1 | os.O_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE)
    os.close(source)
    if read_only:
        _make_read_only(tree, b"", AT_EMPTY_PATH | AT_RECURSIVE)
    return tree


def _make_read_only(folder: int, path: bytes, flags: int) -> None:
    attributes = struct.pack("4Q", 1, 0, 0, 0)
    libc.call("syscall", MOUNT_SETATTR, folder, path, flags, attributes, len(attributes))


def _make_target(path: str, *, is_folder: bool) -> None:
    target = Path(path)
    with suppress(FileNotFoundError):
        mode = target.lstat().st_mode
        if not stat.S_ISLNK(mode) and stat.S_ISDIR(mode) == is_folder:
            return
        # A command has left something else under this name in /tmp.
        target.rename(f"{path}.{os.urandom(4).hex()}")
    if is_folder:
        target.mkdir(parents=True, exist_ok=True)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()


def _mount(kind: str | None, target: str, flags: int, options: str = "") -> None:
    name = kind.encode() if kind else None
    libc.call("mount", name, os.fsencode(target), name, flags, options.encode() or None)
