"""Makes a command's connections for it, so that they lead to the workbench's sockets and not to the host's.

A namespace does not hide a Unix socket that lies in a granted folder. The monitor connects with its own copy of the
address, since the command could change one that was only checked. It does so from the workbench's network.
"""

import errno
import fcntl
import ipaddress
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from clawbus_runner.proxy.paths import PORT
from clawbus_runner.sandbox.confinement import libc
from clawbus_runner.sandbox.confinement.caller import AT_FDCWD, PIDFD_GETFD, PIDFD_OPEN, Caller, field
from clawbus_runner.sandbox.plan import SandboxPolicy

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, DUMP, LISTENING, SHOW_FILE, FILE = 4, 20, 0x301, 10, 2, 1
LONGEST_ADDRESS = 128


def new_unix_socket(caller: Caller, kind: int) -> int:
    """Gives a command on the host's network a Unix socket that belongs to the workbench's."""
    with socket.socket(socket.AF_UNIX, kind) as made:
        return caller.give(made.fileno(), flags=kind & os.O_CLOEXEC)


def connect(caller: Caller, arguments: list[int], policy: SandboxPolicy) -> None:
    """Carries out a call of `connect`."""
    number, pointer, length = arguments[:3]
    address, theirs = caller.read(pointer, min(length, LONGEST_ADDRESS)), caller.take_socket(number)
    if theirs.family == socket.AF_UNIX:
        if path := address[2:].partition(b"\0")[0]:
            file = caller.open(AT_FDCWD, os.fsdecode(path))
            if _identity(file, caller) not in _listening_files():
                raise OSError(errno.ECONNREFUSED, "")
            address = address[:2] + f"/proc/self/fd/{file}".encode()
    elif theirs.family == socket.AF_NETLINK:
        # The monitor may have the right to address other processes.
        if any(address[4:]):
            raise OSError(errno.EPERM, "")
    elif policy["network"] and theirs.type == socket.SOCK_STREAM:
        port = _local_port(theirs.family, address)
        # A daemon must not pose as the host's server to a command that is kept apart. The holder is on the host.
        if port and _listens("self", port) and (policy["shared"] or not _listens("1", port)):
            theirs = _moved_to_workbench(caller, number, theirs)
    libc.call("connect", theirs.fileno(), address, len(address))


def check_support() -> None:
    """Raises `OSError` if a container's own filter forbids taking over another process's socket."""
    libc.call("syscall", PIDFD_GETFD, libc.call("syscall", PIDFD_OPEN, os.getpid(), 0), 1, 0)


def _identity(file: int, caller: Caller) -> tuple[int, int]:
    """Returns a file's inode and device as the kernel's list of sockets has them."""
    details = Path(f"/proc/self/fdinfo/{file}")
    mount = field(details, "mnt_id").encode()
    # On Btrfs and overlays, `stat` gives another device.
    for line in (caller.folder / "mountinfo").read_bytes().splitlines():
        number, _, device = line.split()[:3]
        if number == mount:
            major, minor = map(int, device.split(b":"))
            return os.fstat(file).st_ino % 2**32, major << 20 | minor
    raise OSError(errno.ECONNREFUSED, "")


def _listening_files() -> Iterator[tuple[int, int]]:
    """Yields the inode and device of each Unix socket that listens in this network namespace."""
    request = struct.pack("BBHIII8x", socket.AF_UNIX, 0, 0, 1 << LISTENING, 0, SHOW_FILE)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(request), SOCK_DIAG_BY_FAMILY, DUMP, 0, 0) + request)
        data = b""
        while True:
            data = data or kernel.recv(65536)
            length, kind = struct.unpack_from("IH", data)
            if kind != SOCK_DIAG_BY_FAMILY:
                return
            if length >= 44 and (attribute := struct.unpack_from("HHII", data, 32))[1] == FILE:
                yield attribute[2], attribute[3]
            data = data[length:]


def _local_port(family: int, address: bytes) -> int | None:
    """Returns the port of an address on the loopback, unless it is the proxy's."""
    if len(address) < (8 if family == socket.AF_INET else 24):
        return None
    host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
    host, port = getattr(host, "ipv4_mapped", None) or host, int.from_bytes(address[2:4])
    return port if port != PORT and (host.is_loopback or host.is_unspecified) else None


def _listens(process: str, port: int) -> bool:
    """Says whether a server has this port, on the network that a process is on."""
    tables = Path(f"/proc/{process}/net").glob("tcp*")
    rows = (row.split() for table in tables for row in table.read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == f"{LISTENING:02X}" for row in rows)


def _moved_to_workbench(caller: Caller, number: int, theirs: socket.socket) -> socket.socket:
    ours = caller.opened.enter_context(socket.socket(theirs.family))
    fcntl.fcntl(ours, fcntl.F_SETFL, fcntl.fcntl(theirs, fcntl.F_GETFL))
    flags = int(field(caller.folder / f"fdinfo/{number}", "flags"), 8) & os.O_CLOEXEC
    caller.give(ours.fileno(), flags=flags, number=number)
    return ours
