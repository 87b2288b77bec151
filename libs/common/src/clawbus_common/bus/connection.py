"""Finds the home's NATS server and connects to it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import nats.aio.client
import nats.errors
from nats.aio.client import Client
from nats.aio.transport import TcpTransport

from clawbus_common.bus.cancellation import mend_wait_for
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.nats_versions import OLDEST, Version
from clawbus_common.bus.planned_restart import RestartGate
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError, cause_of

logger = logging.getLogger(__name__)

RECONNECT_SECONDS = 0.2


class NoGateway(ClawbusError):
    pass


class _Transport(TcpTransport):
    """Drops a write to a connection that has just died, as asyncio does; the client then reconnects.

    uvloop raises `RuntimeError` instead, which reaches callers as no bus error and can end the reconnecting.
    """

    def write(self, payload: bytes) -> None:
        self.writelines([payload])

    def writelines(self, payload: list[bytes]) -> None:
        if self._io_writer and not self._io_writer.is_closing():
            self._io_writer.writelines(payload)


class _Client(Client):
    gate: RestartGate | None = None

    async def publish(self, *arguments: Any, **options: Any) -> None:
        """Waits out a planned restart of the broker. A request's timeout starts only afterwards."""
        if self.gate:
            await self.gate.wait()
        await super().publish(*arguments, **options)

    async def _flush_pending(self, force_flush: bool = False) -> None:
        """The client swallows a cancellation that comes while it waits for room in its buffer."""
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        await super()._flush_pending(force_flush)
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError


nats.aio.client.TcpTransport = _Transport  # type: ignore[attr-defined]
mend_wait_for()


def outside_url(config: LiveConfig) -> str | None:
    """The address of a NATS server that the gateway does not run itself."""
    return config.environment.get("CLAWBUS_BUS_URL") or config.current.bus.url


@asynccontextmanager
async def open_log(config: LiveConfig, name: str, *, patience: float = 0) -> AsyncIterator[Log]:
    """Waits up to `patience` seconds for the broker. Once connected, it reconnects for ever."""
    client = await _connect(config, name, patience)
    try:
        yield await _open(client, config, patience)
    finally:
        with suppress(*BUS_ERRORS, OSError):
            await client.close()


async def _open(client: Client, config: LiveConfig, patience: float) -> Log:
    """A cluster takes connections before it has a leader."""
    replicas, deadline = config.current.bus.replicas, asyncio.get_running_loop().time() + patience
    _refuse_old_server(client, config)
    while True:
        try:
            return await Log.open(client, replicas, lambda: config.redactor)
        except BUS_ERRORS as error:
            if asyncio.get_running_loop().time() < deadline:
                await asyncio.sleep(RECONNECT_SECONDS)
            elif outside_url(config):
                raise NoGateway(
                    f"The NATS server cannot open the log: {cause_of(error)}. It needs JetStream; "
                    f"a cluster needs most of its servers up, and at least bus.replicas ({replicas}) of them."
                ) from None
            else:
                raise


def _refuse_old_server(client: Client, config: LiveConfig) -> None:
    server = client.connected_server_version
    if (version := Version(server.major, server.minor, server.patch)) < OLDEST:
        fix = (
            "Upgrade that server, and give it `sync_interval: always`."
            if outside_url(config)
            else "`clawbus gateway restart` replaces it."
        )
        raise NoGateway(
            f"Clawbus needs NATS {OLDEST} or newer, and this server is {version}, "
            f"which can lose or damage the log. {fix}"
        )


async def _connect(config: LiveConfig, name: str, patience: float) -> Client:
    home = config.home
    outside = outside_url(config)
    no_gateway = f"No gateway is running for {home.root}. Start one with `clawbus gateway start`."
    if not outside and not home.bus_url_file.exists():
        raise NoGateway(no_gateway)
    servers = [url.strip() for url in (outside or home.bus_url_file.read_text()).split(",")]
    token = None
    if not urlsplit(servers[0]).username:
        token = config.current.bus.token or config.bus_token
        if not token:
            raise ClawbusError("The bus needs credentials: set bus.token, or put user:password@ in bus.url.")

    client = _Client()
    if not outside:
        client.gate = RestartGate(client, home.log)
    failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
    deadline = asyncio.get_running_loop().time() + patience

    async def on_error(error: Exception) -> None:
        logger.debug("NATS: %r", error)
        if not failure.done() and asyncio.get_running_loop().time() >= deadline:
            failure.set_result(error)

    # The client retries a first connection as it does a lost one, so the first failure ends the wait.
    connecting = asyncio.create_task(
        client.connect(
            servers,
            name=name,
            token=token,
            error_cb=on_error,
            max_reconnect_attempts=-1,
            reconnect_time_wait=RECONNECT_SECONDS,  # type: ignore[arg-type]
            ping_interval=10,
        )
    )
    outcomes: list[asyncio.Future[Any]] = [connecting, failure]
    try:
        await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
    finally:
        connecting.cancel()
    if client.is_connected:
        return client
    if not outside:
        raise NoGateway(no_gateway)
    cause = failure.result() if failure.done() else connecting.exception()
    hosts = ", ".join(urlsplit(url).netloc.rpartition("@")[2] for url in servers)
    refused = isinstance(cause, nats.errors.Error) and "authorization" in str(cause).lower()
    fix = "Check bus.token." if refused else "Check bus.url, and that the server is running."
    raise NoGateway(f"Cannot use the NATS server at {hosts}: {cause_of(cause or ConnectionError())}. {fix}")
