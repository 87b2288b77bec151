"""How runners find a holder, and what they ask of it. The holder imports this, so it uses no third-party package."""

import json
import os
import socket
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from clawbus_runner.sandbox.relay import short_address

REQUEST_BYTES = 512
CONTAINER = "container"
"""The name of the folder of the holder that runs in a container of its own."""


class Limits(TypedDict):
    """What a workbench's commands may take together."""

    memory: int
    """In bytes."""
    processes: int


class Request(TypedDict):
    """What a connection to a holder begins with.

    `attach` keeps the holder alive for as long as the connection is open. After `run`, the connection is a new
    monitor's. `dial` is answered with a socket that is connected to a port of the workbench.
    """

    kind: Literal["attach", "run", "dial", "ping"]
    port: NotRequired[int]
    agent: NotRequired[str]
    """Whose port it is."""
    limits: NotRequired[Limits]
    standing: NotRequired[tuple[str, str]]
    """The agent, and a digest of its standing grants. Its daemons are ended when that changes."""


class HolderFolder:
    """The files by which runners find one holder."""

    def __init__(self, home_root: Path, name: str) -> None:
        self.home_root = home_root
        self.folder = home_root / "run" / "workbench" / name
        self.socket = self.folder / "socket"
        self.token_file = self.folder / "token"
        """A program that is kept from the home's files may still be able to connect to the socket."""

    def listen(self) -> socket.socket:
        """Returns a new holder's socket, which takes the place of any earlier one."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.socket.unlink(missing_ok=True)
        self.token_file.write_text(os.urandom(16).hex())
        listener = socket.socket(socket.AF_UNIX)
        with short_address(self.socket) as address:
            listener.bind(address)
        listener.listen(128)
        return listener

    def ask(self, request: Request) -> socket.socket:
        """Sends a request, and returns its connection once the holder has taken it. Raises `OSError` if none does."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(30)
            with short_address(self.socket) as address:
                connection.connect(address)
            connection.sendall(
                json.dumps([self.token_file.read_text(), request]).encode().ljust(REQUEST_BYTES)
            )
            if not connection.recv(1):
                raise ConnectionResetError("The holder has ended.")
        except OSError:
            connection.close()
            raise
        return connection
