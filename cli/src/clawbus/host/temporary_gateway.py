"""Runs a gateway that lasts as long as one command."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clawbus.host.attach import with_log
from clawbus.host.children import start_tied
from clawbus.host.nats_server.installing import find_or_install
from clawbus.host.process_locks import holder
from clawbus_common.bus.connection import outside_url
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.service import missing_for_a_turn


@contextmanager
def temporary_gateway(config: LiveConfig) -> Iterator[None]:
    """Runs a gateway for the length of the block, unless one is already serving."""
    while holder(config.home, "gateway") is not None and holder(config.home, "ready") is None:
        time.sleep(0.1)  # Another gateway is starting.
    if _serving():
        yield
        return
    if not outside_url(config):
        find_or_install(config.home)  # Here, where its progress can be seen.
    output_file = config.home.run / "temporary-gateway.out"
    with output_file.open("wb") as output:
        gateway = start_tied(
            [sys.executable, "-P", "-m", "clawbus", "gateway", "run", "--watched"],
            stdout=output,
            stderr=output,
        )
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        while not _serving():
            if gateway.poll() is not None:
                raise ClawbusError(output_file.read_text(errors="replace").strip())
            time.sleep(0.1)
        yield
    finally:
        gateway.terminate()
        gateway.wait()


def _serving() -> bool:
    with suppress(ClawbusError):
        return not with_log(lambda _, log: missing_for_a_turn(log))
    return False
