"""Runs services in this process until it is told to stop."""

import asyncio
import faulthandler
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any

import uvloop

from clawbus.host.backoff import Backoff
from clawbus.host.broker import Broker
from clawbus.host.log_file import LogFile
from clawbus.host.lost_tail import recover_if_lost, until_recovered
from clawbus.host.process_locks import claim, sole_use
from clawbus_common.bus.connection import outside_url
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import STARTING_ENVIRONMENT
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.footprint import return_memory
from clawbus_common.runtime.service import Service, connect
from clawbus_common.text.i18n import tr
from clawbus_common.text.redaction import RedactingFormatter

logger = logging.getLogger("clawbus")

SERVICES = {
    "terminal-bridge": "clawbus_bridge.public",
    "router": "clawbus_router.public",
    "agent-runner": "clawbus_runner.public",
    "memory": "clawbus_memory.public",
    "channel-telegram": "clawbus_telegram.public",
}
GRACE_SECONDS = 5
LOG_CHECKS = 30
YOUNG_OBJECTS_AT_START = 3_000_000
"""More than the imports make. They leave next to no garbage, and looking for it is a quarter of a start."""
YOUNG_OBJECTS = 20_000
"""Between collections. A turn makes thousands, and at Python's 700 would pay for several."""
SWITCH_SECONDS = 0.0003
"""A turn waits this long for a busy thread at each of its hundred reads and writes. Python's is 5 ms."""


class _LogRewound(Exception):
    """The log lost its end and was recovered, so this process may hold events that it no longer has."""


def run_gateway(config: LiveConfig, *, watched: bool = False) -> None:
    """Runs all five services until a signal ends them, and the broker too unless the config names one."""
    home = config.home

    def announce() -> None:
        home.gateway_failure.unlink(missing_ok=True)
        claim(home, "ready")

    if not claim(home, "gateway"):
        raise ClawbusError(
            tr("A gateway is already running for {home}. `clawbus gateway stop` ends it.", home=home.root)
        )
    busy = ClawbusError(
        tr("A backup, restore or import is using {home}. Wait for it to end.", home=home.root)
    )
    with _restart_if_rewound(), sole_use(home, busy):
        broker = None if outside_url(config) else Broker(home)
        with _silenced() if watched else nullcontext():
            _until_signalled(config, _run(config, list(SERVICES), broker, announce))


def run_service(config: LiveConfig, name: str) -> None:
    """Runs one service against an outside broker until a signal ends it."""
    with _restart_if_rewound():
        _until_signalled(config, _run(config, [name], None))


@contextmanager
def _restart_if_rewound() -> Iterator[None]:
    """Replaces this process with a fresh one after the log was rewound. That drops every cache, and keeps the
    process id.
    """
    try:
        yield
    except _LogRewound:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], STARTING_ENVIRONMENT)


@contextmanager
def _silenced() -> Iterator[None]:
    """Discards standard output and error within the block.

    What libraries print is neither bounded nor redacted, so the watcher gets only the cause of the end.
    """
    watcher = os.dup(sys.stderr.fileno())
    faulthandler.enable(watcher, all_threads=False)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())
    try:
        yield
    finally:
        os.dup2(watcher, sys.stderr.fileno())


def _until_signalled(config: LiveConfig, work: Coroutine[Any, Any, None]) -> None:
    async def main() -> None:
        task, loop = asyncio.create_task(work), asyncio.get_running_loop()

        def end() -> None:
            if not task.cancelling():
                task.cancel()
                loop.call_later(GRACE_SECONDS, _cancel_stragglers, [task], set())

        for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(stop) != signal.SIG_IGN or stop != signal.SIGHUP:
                loop.add_signal_handler(stop, end)
        with suppress(asyncio.CancelledError):
            await task

    handlers = [logging.StreamHandler(), LogFile(config.home)]
    for handler in handlers:
        handler.setFormatter(RedactingFormatter(lambda: config.redactor))
    logging.basicConfig(level=logging.WARNING, handlers=handlers)
    logging.captureWarnings(True)
    for package in ("clawbus", "clawbus_common", *(module.split(".")[0] for module in SERVICES.values())):
        logging.getLogger(package).setLevel(logging.INFO)
    for warning in config.warnings:
        logger.warning("%s", warning)
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        uvloop.run(main())
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, _LogRewound):
            raise cause from None
        if isinstance(cause, ClawbusError):
            cause.args = (config.redactor.text(str(cause)),)
            raise cause from None
        logger.exception("Crashed.")
        raise ClawbusError(
            config.redactor.text(tr("It crashed with {cause!r}. `clawbus logs` says where.", cause=cause))
        ) from None
    logger.info("Stopped.")


async def _run(
    config: LiveConfig,
    names: Sequence[str],
    broker: Broker | None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    owners = asyncio.all_tasks()
    gc.set_threshold(YOUNG_OBJECTS_AT_START)
    async with AsyncExitStack() as stack:
        starting = asyncio.create_task(broker.start()) if broker else None
        # The broker's process is now under way, and reads its store while this one imports.
        await asyncio.sleep(0)
        entries = [import_module(SERVICES[name]).load_serve() for name in names]
        if broker and starting:
            await starting
            stack.push_async_callback(broker.stop)
        services = [await stack.enter_async_context(connect(name, config)) for name in names]
        await _check_log(services[0])
        async with asyncio.TaskGroup() as tasks:
            work = [_keep_serving(*pair) for pair in zip(services, entries, strict=True)]
            work.append(_watch_log(services))
            if broker:
                work.append(broker.keep_running())
            _end_together([tasks.create_task(each) for each in work], spared=owners)
            for service in services:
                await service.ready.wait()
            # What was imported stays for good; walking it in each full collection would stall turns.
            gc.freeze()
            gc.set_threshold(YOUNG_OBJECTS)
            return_memory()
            logger.info("Ready: %s.", ", ".join(names))
            on_ready()


async def _check_log(service: Service) -> None:
    """Recovers the log if it has lost its end. A cluster may be choosing a leader, so it is asked again."""
    for _ in range(LOG_CHECKS - 1):
        with suppress(*BUS_ERRORS):
            return await recover_if_lost(service.config, service.log)
        await asyncio.sleep(1)
    return await recover_if_lost(service.config, service.log)


async def _watch_log(services: Sequence[Service]) -> None:
    first = services[0]
    await until_recovered(first.config, first.log, lambda: all(each.ready.is_set() for each in services))
    raise _LogRewound


def _end_together(running: Sequence[asyncio.Task[None]], spared: set[asyncio.Task[Any]]) -> None:
    """Makes sure that all tasks end once one has failed, even one that drops its cancellation, so that the cause is
    told.
    """

    def notice(task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            task.get_loop().call_later(GRACE_SECONDS, _cancel_stragglers, running, spared)

    for task in running:
        task.add_done_callback(notice)


def _cancel_stragglers(ending: Sequence[asyncio.Task[None]], spared: set[asyncio.Task[Any]]) -> None:
    """Cancels all other tasks each second until these have ended.

    A failure on the way out can take a cancellation's place, and be retried.
    """
    if not all(task.done() for task in ending):
        for straggler in asyncio.all_tasks() - spared:
            straggler.cancel()
        asyncio.get_running_loop().call_later(1, _cancel_stragglers, ending, spared)


async def _keep_serving(service: Service, serve: Callable[[Service], Awaitable[None]]) -> None:
    backoff = Backoff()
    while True:
        try:
            await serve(service)
            pause = backoff.pause()
        except Exception as error:
            if isinstance(error, ClawbusError) and not service.ready.is_set():
                raise
            pause = backoff.pause()
            logger.exception("%s failed; starting it again in %d s.", service.name, pause)
        await asyncio.sleep(pause)
