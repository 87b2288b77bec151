"""Makes, binds and connects a command's sockets for it.

A call that is checked and then let through could be changed in between, by another thread of the caller. So the
monitor makes each socket itself, keeps a copy until it listens or is connected, and carries the calls out on that.
"""

import errno
import os
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from clawbus_runner.proxy.paths import PORT
from clawbus_runner.sandbox import relay
from clawbus_runner.sandbox.confinement.brokering.roster import Address, Roster, plain, tcp_name
from clawbus_runner.sandbox.plan import BrokerPolicy

OpenPath = Callable[[str], int]
"""Opens a path as the caller means it, for as long as its call lasts."""


class _Held(NamedTuple):
    copy: socket.socket
    original: Path
    """The command's own descriptor, in /proc."""


class SocketBroker:
    """Lets a command connect to the proxy and to the servers of its agent's commands, and to nothing else."""

    def __init__(self, policy: BrokerPolicy, roster: Roster) -> None:
        self._policy = policy
        self._roster = roster
        self._held: dict[int, _Held] = {}
        self._listening: set[int] = set()
        self._relay_port = 0
        self._relay_lock = threading.Lock()

    @staticmethod
    def create(family: int, kind: int, protocol: int) -> socket.socket:
        """Returns a new socket, of a kind that can send only where it is connected."""
        connected_kinds: dict[int, tuple[int, ...]] = {
            socket.AF_UNIX: (socket.SOCK_STREAM, socket.SOCK_SEQPACKET),
            socket.AF_INET: (socket.SOCK_STREAM,),
            socket.AF_INET6: (socket.SOCK_STREAM,),
        }
        if kind & 0xF not in connected_kinds.get(family, ()) or protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EPERM, "")
        made = socket.socket(family, kind & 0xF, protocol)
        # Not through Python's own setting, with which its calls would wait all the same.
        os.set_blocking(made.fileno(), not kind & socket.SOCK_NONBLOCK)
        return made

    def hold(self, copy: socket.socket, original: Path) -> None:
        self._held[os.fstat(copy.fileno()).st_ino] = _Held(copy, original)

    def sweep(self) -> None:
        """Drops the copies of sockets that the command has closed, which would keep their ports taken."""
        for inode, held in list(self._held.items()):
            with suppress(OSError):
                if held.original.stat().st_ino == inode:
                    continue
            self._held.pop(inode, None)

    def bind(self, inode: int, address: bytes) -> bool:
        """Binds a TCP socket that needs another address than it asks for. Returns False for all others.

        The kernel may bind those: Landlock judges their paths, and `listen` looks at the outcome.
        """
        held = self._held.get(inode)
        if not held or held.copy.family == socket.AF_UNIX:
            return False
        host, port = _parse(address)
        if not self._policy["addresses"]:
            return host.version == 6 and host.is_loopback and _bind_without_ipv6(held.copy, port)
        if not (host.is_loopback or host.is_unspecified):
            raise OSError(errno.EADDRNOTAVAIL, "")
        self._bind(held.copy, port)
        return True

    def listen(self, inode: int, backlog: int, open_path: OpenPath) -> None:
        """Makes a socket listen, and enters it in the roster."""
        if inode in self._listening:
            return
        copy = self._copy(inode, errno.EINVAL)
        if copy.family == socket.AF_UNIX:
            name = self._listen_unix(copy, backlog, open_path)
        else:
            name = self._listen_tcp(copy, backlog)
        self._roster.add(copy, name)
        self._listening.add(inode)
        self._held.pop(inode, None)

    def connect(self, inode: int, address: bytes, open_path: OpenPath) -> None:
        """Connects a socket, which takes as long as the command's own call would."""
        copy = self._copy(inode, errno.EISCONN)
        target: bytes | str | tuple[str, int]
        if copy.family == socket.AF_UNIX:
            target, name = _unix_target(address[2:], open_path)
            if not self._roster.has_unix_listener(name):
                raise OSError(errno.ECONNREFUSED, "")
        else:
            host, port = self._tcp_target(*_parse(address), copy.family)
            target = _spelling(copy, host), port
        error = copy.connect_ex(target)
        if error in (0, errno.EINPROGRESS):
            self._held.pop(inode, None)
        if error:
            raise OSError(error, "")

    def _copy(self, inode: int, error: int) -> socket.socket:
        if not (held := self._held.get(inode)):
            raise OSError(error, "")
        return held.copy

    def _bind(self, copy: socket.socket, port: int) -> None:
        # A server may take one port twice, once for each version of IP.
        second = copy.family == socket.AF_INET6 and copy.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
        copy.bind((_spelling(copy, ip_address(self._policy["addresses"][bool(second)])), port))

    def _listen_tcp(self, copy: socket.socket, backlog: int) -> str:
        if addresses := self._policy["addresses"]:
            if not copy.getsockname()[1]:
                self._bind(copy, 0)
            if str(plain(ip_address(copy.getsockname()[0]))) not in addresses:
                raise OSError(errno.EACCES, "")
        copy.listen(backlog)
        return tcp_name(copy.getsockname()[1])

    def _listen_unix(self, copy: socket.socket, backlog: int, open_path: OpenPath) -> str:
        if not (bound := os.fsencode(copy.getsockname())):
            raise OSError(errno.EINVAL, "")
        # An abstract name could be one that the host's programs trust.
        if bound.startswith(b"\0") and self._policy["addresses"]:
            raise OSError(errno.EACCES, "")
        target, name = _unix_target(bound, open_path)
        copy.listen(backlog)
        # Another socket may have been moved to the path since, and only a connection shows where it leads.
        with socket.socket(socket.AF_UNIX, copy.type | socket.SOCK_NONBLOCK) as trial:
            trial.connect(target)
            server = struct.unpack("3i", trial.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            if server != os.getpid():
                raise OSError(errno.EACCES, "")
            copy.accept()[0].close()
        return name

    def _tcp_target(self, host: Address, port: int, family: int) -> tuple[Address, int]:
        if not (host.is_loopback or host.is_unspecified):
            raise OSError(errno.ENETUNREACH, "")
        if port == PORT:
            return ip_address("127.0.0.1"), self._relay()
        found = self._roster.destinations(port)
        found = [each for each in found if each.version == 4 or family == socket.AF_INET6]
        if not found:
            raise OSError(errno.ECONNREFUSED, "")
        return host if host in found else found[0], port

    def _relay(self) -> int:
        """Returns the port that leads to the proxy. Most commands never need one, so it is opened at first use."""
        with self._relay_lock:
            if not self._relay_port:
                listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
                serving = (listener, Path(self._policy["proxy"]))
                threading.Thread(target=relay.serve, args=serving, daemon=True).start()
                self._relay_port = listener.getsockname()[1]
            return self._relay_port


def _parse(address: bytes) -> tuple[Address, int]:
    """Returns the host and port of a `sockaddr_in` or `sockaddr_in6`."""
    places: dict[int, str] = {socket.AF_INET: "!2xH4s", socket.AF_INET6: "!2xH4x16s"}
    if not (layout := places.get(struct.unpack_from("H", address)[0])):
        raise OSError(errno.EAFNOSUPPORT, "")
    port, host = struct.unpack_from(layout, address)
    return plain(ip_address(host)), port


def _bind_without_ipv6(copy: socket.socket, port: int) -> bool:
    """Binds to 127.0.0.1 in the place of ::1 where there is none. Without UDP, `localhost` resolves to ::1 first."""
    if copy.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY) or Path("/proc/net/if_inet6").read_text():
        return False
    copy.bind(("::ffff:127.0.0.1", port))
    return True


def _spelling(copy: socket.socket, host: Address) -> str:
    """Returns an address as this socket takes it, and opens an IPv6 socket to IPv4 if need be."""
    if copy.family == socket.AF_INET or host.version == 6:
        return str(host)
    if copy.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
        copy.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return f"::ffff:{host}"


def _unix_target(path: bytes, open_path: OpenPath) -> tuple[bytes | str, str]:
    """Returns an address for a Unix socket that nobody can lead elsewhere, and its name in the roster."""
    if path.startswith(b"\0"):
        return path, f"abstract:{path.hex()}"
    file = open_path(os.fsdecode(path.partition(b"\0")[0]))
    status = os.fstat(file)
    return f"/proc/self/fd/{file}", f"file:{status.st_dev}:{status.st_ino}"
