"""Keeps the proxy listening. Of a machine's runners one serves it, and another takes over when that one dies."""

import asyncio
import fcntl
import logging
import os
import resource
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import uvloop

from clawbus_runner.proxy.gate import Gate
from clawbus_runner.proxy.paths import proxy_socket
from clawbus_runner.proxy.server import serve_client
from clawbus_runner.proxy.tickets import Task
from clawbus_runner.proxy.upstream import BUFFER_BYTES, Link

logger = logging.getLogger(__name__)

T = TypeVar("T")

STANDBY_SECONDS = 0.5
FLUSH_SECONDS = 600
MOST_CONNECTIONS = 2048


async def serve_proxy(gate: Gate) -> None:
    """Serves the proxy until cancelled. It has a thread and a loop of its own, so a download holds up no turn."""
    if sys.platform != "linux":
        return
    path = proxy_socket(gate.live.home)
    gate = replace(
        gate, task_grants=_on_this_loop(gate.task_grants), is_running=_on_this_loop(gate.is_running)
    )
    problem = ""
    while True:
        try:
            with _listening(path) as listener:
                await _serve_in_thread(listener, gate)
        except BlockingIOError:
            pass
        except OSError as error:
            if problem != (problem := str(error)):
                logger.error("Commands have no network, since the proxy cannot listen at %s: %s", path, error)
        await asyncio.sleep(STANDBY_SECONDS)


async def _serve_in_thread(listener: socket.socket, gate: Gate) -> None:
    loop = uvloop.new_event_loop()
    accepting = loop.create_task(_accept(listener, gate))
    thread = threading.Thread(target=_run, args=(loop, accepting), name="proxy", daemon=True)
    thread.start()
    try:
        await asyncio.Event().wait()
    finally:
        loop.call_soon_threadsafe(accepting.cancel)
        thread.join(1)


def _on_this_loop(function: Callable[[Task], Awaitable[T]]) -> Callable[[Task], Awaitable[T]]:
    """Lets another thread call a function that uses the bus."""
    loop = asyncio.get_running_loop()

    async def call(task: Task) -> T:
        return await function(task)

    return lambda task: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(task), loop))


def _run(loop: asyncio.AbstractEventLoop, accepting: "asyncio.Task[None]") -> None:
    with suppress(asyncio.CancelledError):
        loop.run_until_complete(accepting)
    loop.close()


@contextmanager
def _listening(path: Path) -> Iterator[socket.socket]:
    """Takes the machine's socket over. Raises `BlockingIOError` while another runner has it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("a") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            listener.bind(f"/proc/self/fd/{folder}/{path.name}")  # A socket's path has at most 107 bytes.
        finally:
            os.close(folder)
        listener.listen(socket.SOMAXCONN)
        listener.setblocking(False)
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


async def _accept(listener: socket.socket, gate: Gate) -> None:
    # Further clients wait, so that a runaway command cannot use up the gateway's descriptors.
    room = asyncio.Semaphore(min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, MOST_CONNECTIONS))
    async with asyncio.TaskGroup() as clients:
        while True:
            await room.acquire()
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                room.release()
                await asyncio.sleep(STANDBY_SECONDS)
            else:
                clients.create_task(_serve(connection, gate)).add_done_callback(lambda _: room.release())


async def _serve(connection: socket.socket, gate: Gate) -> None:
    link = Link(*await asyncio.open_connection(sock=connection, limit=BUFFER_BYTES))
    try:
        await serve_client(gate, link)
        link.writer.close()
        with suppress(OSError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await link.writer.wait_closed()
    except Exception:
        logger.exception("The proxy dropped a connection.")
    finally:
        link.writer.transport.abort()
