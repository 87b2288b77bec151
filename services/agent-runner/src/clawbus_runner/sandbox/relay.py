"""Carries connections from the proxy's port on a workbench's loopback to the runner's proxy."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

MOST_CONNECTIONS = 512
RESTART_SECONDS = 5


def serve(listener: socket.socket, proxy: Path) -> NoReturn:
    """Relays each connection in threads of its own."""
    room = threading.Semaphore(MOST_CONNECTIONS)

    def relay(inside: socket.socket) -> None:
        with suppress(OSError), inside, socket.socket(socket.AF_UNIX) as outside:
            _connect(outside, proxy)
            sending = threading.Thread(target=_copy, args=(inside, outside))
            sending.start()
            _copy(outside, inside)
            sending.join()
        room.release()

    while True:
        room.acquire()
        threading.Thread(target=relay, args=(listener.accept()[0],)).start()


def _connect(outside: socket.socket, proxy: Path) -> None:
    """Connects to the proxy, which is away for a moment when a runner restarts."""
    deadline = time.monotonic() + RESTART_SECONDS
    while True:
        try:
            with short_address(proxy) as address:
                return outside.connect(address)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """Gives a name for a Unix socket that fits in an address, however long its path is."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
