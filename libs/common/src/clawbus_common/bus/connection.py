"""Finds the home's NATS server and connects to it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client

from clawbus_common.bus import transport_patch
from clawbus_common.bus.cancellation import keep_cancellation, stop
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.bus.nats_versions import OLDEST, Version
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.text.i18n import tr

logger = logging.getLogger(__name__)

RECONNECT_SECONDS = 0.2


class NoGateway(ClawbusError):
    """The home's NATS server cannot be reached or used."""


def outside_url(config: LiveConfig) -> str | None:
    """Returns the address of the NATS server, if the gateway does not run one itself."""
    return config.environment.get("CLAWBUS_BUS_URL") or config.current.bus.url


@asynccontextmanager
async def open_log(config: LiveConfig, name: str, *, patience: float = 0) -> AsyncIterator[Log]:
    """Connects to the broker and opens the log, waiting up to `patience` seconds for it.

    Once connected, it reconnects for ever.
    """
    client = await _connect(config, name, patience)
    try:
        yield await _open(client, config, patience)
    finally:
        await keep_cancellation(_close(client))


async def _close(client: Client) -> None:
    # While nats-py reconnects, its `close` can raise the cancellation of a task of its own.
    with suppress(*BUS_ERRORS, OSError, asyncio.CancelledError):
        await client.close()


async def _open(client: Client, config: LiveConfig, patience: float) -> Log:
    """Opens the log, trying again meanwhile: a cluster takes connections before it has a leader."""
    replicas, deadline = config.current.bus.replicas, asyncio.get_running_loop().time() + patience
    own_store = None if outside_url(config) else config.home.log
    _refuse_old_server(client, config)
    while True:
        try:
            return await Log.open(client, replicas, lambda: config.redactor, own_store)
        except BUS_ERRORS as error:
            if asyncio.get_running_loop().time() < deadline:
                await asyncio.sleep(RECONNECT_SECONDS)
            elif outside_url(config):
                raise NoGateway(
                    tr(
                        "The NATS server cannot open the log: {cause}. It needs JetStream; "
                        "a cluster needs most of its servers up, and at least bus.replicas ({replicas}) of them.",
                        cause=cause_of(error),
                        replicas=replicas,
                    )
                ) from None
            else:
                raise


def _refuse_old_server(client: Client, config: LiveConfig) -> None:
    server = client.connected_server_version
    if (version := Version(server.major, server.minor, server.patch)) < OLDEST:
        fix = (
            tr("Upgrade that server, and give it `sync_interval: always`.")
            if outside_url(config)
            else tr("`clawbus gateway restart` replaces it.")
        )
        raise NoGateway(
            tr(
                "Clawbus needs NATS {oldest} or newer, and this server is {version}, "
                "which can lose or damage the log. {fix}",
                oldest=OLDEST,
                version=version,
                fix=fix,
            )
        )


async def _connect(config: LiveConfig, name: str, patience: float) -> Client:
    home = config.home
    outside = outside_url(config)
    no_gateway = tr(
        "No gateway is running for {home}. Start one with `clawbus gateway start`.", home=home.root
    )
    if not outside and not home.bus_url_file.exists():
        raise NoGateway(no_gateway)
    servers = [url.strip() for url in (outside or home.bus_url_file.read_text()).split(",")]
    token = None
    if not urlsplit(servers[0]).username:
        token = config.current.bus.token or config.bus_token
        if not token:
            raise ClawbusError(
                tr("The bus needs credentials: set bus.token, or put user:password@ in bus.url.")
            )

    transport_patch.apply()
    client = Client()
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
        await stop(connecting)
    if client.is_connected:
        return client
    if not outside:
        raise NoGateway(no_gateway)
    cause = failure.result() if failure.done() else connecting.exception()
    hosts = ", ".join(urlsplit(url).netloc.rpartition("@")[2] for url in servers)
    refused = isinstance(cause, nats.errors.Error) and "authorization" in str(cause).lower()
    fix = tr("Check bus.token.") if refused else tr("Check bus.url, and that the server is running.")
    reason = cause_of(cause or ConnectionError())
    raise NoGateway(
        tr("Cannot use the NATS server at {hosts}: {cause}. {fix}", hosts=hosts, cause=reason, fix=fix)
    )
