"""Which processes and listening sockets are one agent's."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import islice, takewhile
from pathlib import Path

from clawbus_runner.sandbox.confinement import process_tree

Address = IPv4Address | IPv6Address
_LISTENING = "0A"


class Roster:
    """A folder with a file for each of an agent's monitors, which lists the sockets that it made listen.

    A file counts only while its monitor holds its lock, so nothing stale is ever believed.
    """

    def __init__(self, folder: Path) -> None:
        # A process id means nothing in another container that shares the home.
        self._folder = folder / str(Path("/proc/self/ns/pid").stat().st_ino)

    def join(self) -> None:
        """Enters this process as a monitor, for as long as it lives."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        joining = self._folder / f"{os.getpid()}.new"
        self._own = os.open(joining, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        fcntl.flock(self._own, fcntl.LOCK_EX)
        joining.rename(joining.with_suffix(""))
        self._monitors()

    def add(self, listener: socket.socket, name: str) -> None:
        os.write(self._own, f"{os.fstat(listener.fileno()).st_ino} {name}\n".encode())

    def has_process(self, pid: int) -> bool:
        """Says whether a process is below one of the monitors, which adopt their commands' orphans."""
        monitors = self._monitors()
        while process := process_tree.find(pid):
            if (pid := process.parent) in monitors:
                return True
        return False

    def has_unix_listener(self, name: str) -> bool:
        """Says whether the agent's socket of this name is still open. If not, the name may be another's now."""
        inodes = self._inodes(name)
        rows = Path("/proc/net/unix").read_bytes().splitlines() if inodes else []
        return any(inodes.intersection(map(os.fsdecode, row.split()[6:7])) for row in rows)

    def destinations(self, port: int) -> list[Address]:
        """Returns the addresses at which a TCP port leads to a server of the agent's, and to no other."""
        inodes, listeners = self._inodes(tcp_name(port)), list(_tcp_listeners(port))
        others = [address for address, inode in listeners if inode not in inodes]
        if any(address.is_unspecified for address in others):
            return []
        found: list[Address] = []
        for address in (address for address, inode in listeners if inode in inodes):
            loopbacks = ["127.0.0.1", "::1"] if address.version == 6 else ["127.0.0.1"]
            found += map(ip_address, loopbacks) if address.is_unspecified else [address]
        return [address for address in found if address not in others]

    def _inodes(self, name: str) -> set[str]:
        entries = (line.partition(" ") for text in self._monitors().values() for line in text.splitlines())
        return {inode for inode, _, listed in entries if listed == name}

    def _monitors(self) -> dict[int, str]:
        """Returns the living monitors' lists by process id, and removes the files of the others."""
        living = {}
        for path in self._folder.glob("*[0-9]"):
            with suppress(FileNotFoundError), path.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()
                except BlockingIOError:
                    living[int(path.name)] = file.read()
        return living


def tcp_name(port: int) -> str:
    return f"tcp:{port}"


def plain(address: Address) -> Address:
    """Returns an IPv4 address as such, even if it is written as an IPv6 one."""
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _tcp_listeners(port: int) -> Iterator[tuple[Address, str]]:
    """Yields the address and inode of each socket that listens on a port."""
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), Path("/proc/net", table).open() as lines:
            # Listeners come first, and the connections after them may be many.
            for row in takewhile(lambda row: row[3] == _LISTENING, map(str.split, islice(lines, 1, None))):
                address, _, listed = row[1].partition(":")
                if int(listed, 16) == port:
                    words = (bytes.fromhex(address[at : at + 8])[::-1] for at in range(0, len(address), 8))
                    yield plain(ip_address(b"".join(words))), row[9]
