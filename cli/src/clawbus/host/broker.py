"""The `nats-server` that the gateway runs as its child."""

import asyncio
import errno
import fcntl
import json
import logging
import os
import re
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Literal, TextIO

from clawbus.host.backoff import Backoff
from clawbus.host.broker_health import until_stuck, wait_for_room
from clawbus.host.children import start_tied
from clawbus.host.log_store import prepare_store
from clawbus.host.lost_tail import note_loss
from clawbus.host.nats_server.installing import find_or_install
from clawbus_common.bus import log_files
from clawbus_common.bus.planned_restart import DRAIN_SECONDS
from clawbus_common.errors import ClawbusError
from clawbus_common.home import durable
from clawbus_common.home.disk import disk_space
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

logger = logging.getLogger(__name__)

FIRST_RESTART_PAUSE = 0.05
MOST_FAILED_STARTS = 8
STOP_SECONDS = 15
MOVED_A_CONSUMER_BACK = re.compile(r"delivered sequence \d+ past last stream sequence")
"""What a server says as it starts, and then no client can see that the log has lost its end."""
FOR_PYTHON = ("LD_LIBRARY_PATH",)
"""The server starts as a Python process, which may need this. It gets no other variable, and so no key."""
GO_SETTINGS = {
    # More threads only wake each other, and take the CPU from the turns.
    "GOMAXPROCS": "1",
    # Reading an old session loads several files of 8 MiB. This soft limit gives their room back soon.
    "GOMEMLIMIT": "96MiB",
}


def server_config(listen: str, store: Path, token: str, *, syncs: bool = True) -> str:
    """Returns the text of a `nats-server` config."""
    return (
        f"listen: {json.dumps(listen)}\n"
        f"authorization {{ token: {json.dumps(token)} }}\n"
        "jetstream {\n"
        f"  store_dir: {json.dumps(str(store), ensure_ascii=False)}\n"
        # Its own choice is 75% of what is free at its start, which a log that is there already can exceed.
        "  max_file_store: 1000TB\n"
        f"{'  sync_interval: always' if syncs else ''}\n"
        "}\n"
    )


class Broker:
    """Starts the home's `nats-server`, restarts it when it ends or is stuck, and stops it."""

    def __init__(self, home: Home, *, syncs: bool = True) -> None:
        """Without `syncs`, the caller must sync the store once the server has stopped."""
        self._home, self._syncs = home, syncs
        self._server = find_or_install(home)
        self._config_file = home.run / "nats.conf"
        self._output_file = home.run / "nats.log"

    async def start(self) -> None:
        """Takes the store's lock, writes the server's config and address, and returns once it is ready."""
        home = self._home
        self._lock = await self._take_over_store()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        # The same port as last time, if it is free, lets an open chat find the gateway again.
        with suppress(OSError, ValueError):
            last_port = int(home.bus_url_file.read_text().rpartition(":")[2])
            socket.create_server(("127.0.0.1", last_port)).close()
            self._port = last_port
        prepare_store(home, self._server.version)
        self._token = home.bus_token_file.read_text().strip()
        durable.write(
            self._config_file,
            server_config(f"127.0.0.1:{self._port}", home.log, self._token, syncs=self._syncs),
        )
        self._url = f"nats://127.0.0.1:{self._port}"
        home.bus_url_file.write_text(self._url)
        await self._spawn()

    async def keep_running(self) -> None:
        """Gives up on a server that will not start, since only a new gateway can choose another port."""
        backoff, failed_starts = Backoff(FIRST_RESTART_PAUSE), 0
        while True:
            if await self._watch() == "compaction":
                await asyncio.sleep(DRAIN_SECONDS)
                await self._terminate()
            else:
                pause, status = backoff.pause(), self._process.returncode
                logger.error("nats-server ended with status %s; starting it again in %g s.", status, pause)
                await asyncio.sleep(pause)
                await wait_for_room(self._home.log)
            try:
                await self._spawn()
                failed_starts = 0
            except ClawbusError as error:
                failed_starts += 1
                if failed_starts == MOST_FAILED_STARTS:
                    raise
                logger.error("%s", error)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                logger.error("The disk is too full to start nats-server.")

    async def _watch(self) -> Literal["ended", "compaction"]:
        """Returns when the server has ended, or must pause so that erased text can leave its files."""
        stuck = asyncio.create_task(until_stuck(self._url, self._token, self._home.log))
        try:
            while self._process.poll() is None and not stuck.done():
                if log_files.compaction_requested(self._home.log):
                    return "compaction"
                await asyncio.sleep(0.1)
            if self._process.poll() is None:
                stuck.result()
                logger.error("nats-server no longer works, as can happen after a full disk. Ending it.")
                await self._kill()
        finally:
            stuck.cancel()
        return "ended"

    async def stop(self) -> None:
        await self._terminate()
        self._lock.close()

    async def _terminate(self) -> None:
        self._process.terminate()
        try:
            await asyncio.to_thread(self._process.wait, STOP_SECONDS)
        except subprocess.TimeoutExpired:
            # One that is stuck never ends by itself.
            await self._kill()

    async def _kill(self) -> None:
        self._process.kill()
        await asyncio.to_thread(self._process.wait)

    async def _take_over_store(self) -> TextIO:
        """Takes the store's lock, and returns it.

        The server inherits this lock, so one that outlived a killed gateway shows here, and is ended.
        """
        lock = (self._home.run / "nats.lock").open("a+")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            with suppress(ProcessLookupError, ValueError):
                os.kill(int(lock.read()), signal.SIGKILL)
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        return lock

    async def _spawn(self) -> None:
        # On the loop: a thread would outlast a cancellation, and the lock on the store.
        log_files.compact(self._home.log)
        with self._output_file.open("wb") as output:
            self._process = start_tied(
                [self._server.program, "--config", self._config_file],
                stdout=output,
                stderr=output,
                env=GO_SETTINGS | {name: os.environ[name] for name in FOR_PYTHON if name in os.environ},
                pass_fds=[self._lock.fileno()],
            )
        self._lock.truncate(0)
        os.write(self._lock.fileno(), f"{self._process.pid}\n".encode())
        while "Server is ready" not in (said := self._output_file.read_text(errors="replace")):
            if self._process.poll() is not None:
                raise ClawbusError(tr("nats-server could not start. It said:\n{said}", said=said[-1000:]))
            if disk_space(self._home.log, low_below=1).low:
                return  # A full disk would swallow that line.
            await asyncio.sleep(0.01)
        if MOVED_A_CONSUMER_BACK.search(said):
            note_loss(self._home)
