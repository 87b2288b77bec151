"""The runner's side of a workbench: it starts holders, keeps them alive, and asks them for monitors."""

import asyncio
import fcntl
import os
import shutil
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from clawbus_common.home.workbench import WorkbenchFolder
from clawbus_runner.proxy.paths import proxy_socket
from clawbus_runner.sandbox import children
from clawbus_runner.sandbox.plan import Isolation
from clawbus_runner.sandbox.workbench import abilities, container
from clawbus_runner.sandbox.workbench.protocol import CONTAINER, HolderFolder, Request

TMP_KEPT_SECONDS = 3 * 24 * 3600
CONTAINER_START_SECONDS = 10

# A holder lives while a runner keeps such a connection open, however that runner ends.
_attachments: dict[Path, socket.socket] = {}


def open_monitor(
    home: Home, agent_id: str, isolation: Isolation, request: Request, *, hidden: bool
) -> socket.socket:
    """Returns the connection to a new monitor in an agent's workbench, and starts the holder if there is none."""
    place = _place(home, f"{agent_id}.hidden" if hidden else agent_id, isolation)
    place.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = os.open(place.folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if place.folder in _attachments and _is_open(_attachments[place.folder]):
            with suppress(OSError):
                return place.ask(request)
        with suppress(KeyError):
            _attachments.pop(place.folder).close()
        try:
            _attachments[place.folder] = place.ask({"kind": "attach"})
        except OSError:
            if isolation == "container":
                _wait_for_container(home)
            else:
                _start_holder(home, agent_id, place, isolation)
            _attachments[place.folder] = place.ask({"kind": "attach"})
        return place.ask(request)
    except OSError as error:
        advice = " Its container, `workbench`, must be running." if isolation == "container" else ""
        raise ClawbusError(f"The workbench does not answer: {error}.{advice}") from error
    finally:
        os.close(lock)


async def dial(home: Home, agent_id: str, port: int) -> socket.socket | None:
    """Connects to a port on an agent's own loopback. Returns None if nothing listens there."""

    def ask() -> socket.socket | None:
        place = _place(home, agent_id, abilities.isolation())
        with suppress(OSError), place.ask({"kind": "dial", "port": port, "agent": agent_id}) as connection:
            for descriptor in socket.recv_fds(connection, 1, 1)[1]:
                os.set_inheritable(descriptor, False)
                server = socket.socket(fileno=descriptor)
                server.setblocking(False)
                return server
        return None

    return await asyncio.to_thread(ask) if sys.platform == "linux" else None


def detach() -> None:
    """Lets go of all workbenches. Their daemons end unless another runner is attached."""
    while _attachments:
        _attachments.popitem()[1].close()


def _place(home: Home, agent_id: str, isolation: Isolation) -> HolderFolder:
    # Several machines may share a home.
    name = CONTAINER if isolation == "container" else f"{socket.gethostname()}/{isolation}/{agent_id}"
    return HolderFolder(home.root, name)


def _is_open(attachment: socket.socket) -> bool:
    attachment.setblocking(False)
    try:
        return bool(attachment.recv(1))
    except OSError as error:
        return isinstance(error, BlockingIOError)


def _wait_for_container(home: Home) -> None:
    deadline = time.monotonic() + CONTAINER_START_SECONDS
    while not container.answers(home.root) and time.monotonic() < deadline:
        time.sleep(0.1)


def _start_holder(home: Home, agent_id: str, place: HolderFolder, isolation: Isolation) -> None:
    _remove_old_files(WorkbenchFolder.of(home, agent_id).own_tmp)
    name = place.folder.relative_to(HolderFolder(home.root, "").folder)
    with place.listen() as listener:
        arguments = [str(home.root), str(name), isolation, str(proxy_socket(home))]
        children.start("clawbus_runner.sandbox.workbench.holder", arguments, stdin=listener.fileno())


def _remove_old_files(tmp: Path) -> None:
    for entry in tmp.glob("*"):
        with suppress(OSError):
            if entry.lstat().st_mtime < time.time() - TMP_KEPT_SECONDS:
                shutil.rmtree(entry, ignore_errors=True)
                entry.unlink()
