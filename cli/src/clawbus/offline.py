"""The log of a home whose gateway is stopped."""

import fcntl
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from clawbus.broker import Broker
from clawbus.setup import write_private
from clawbus_common.bus import open_log, outside_url
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.home import Home
from clawbus_common.log import Log


class GatewayRunning(ClawbusError):
    pass


def prepare_bus_token(home: Home) -> None:
    home.run.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not home.bus_token_file.exists():
        write_private(home.bus_token_file, f"cb{secrets.token_hex(24)}")


@asynccontextmanager
async def offline_log(config: LiveConfig) -> AsyncIterator[Log]:
    """No service runs, so nothing acts on what is appended. No gateway can start meanwhile."""
    home = config.home
    home.run.mkdir(mode=0o700, exist_ok=True)
    async with AsyncExitStack() as stack:
        lock = stack.enter_context((home.run / "gateway.lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GatewayRunning(
                f"A gateway is running for {home.root}. Stop it first, with `clawbus gateway stop`."
            ) from None
        if not outside_url(config):
            prepare_bus_token(home)
            broker = Broker(home)
            await broker.start()
            stack.push_async_callback(broker.stop)
        yield await stack.enter_async_context(open_log(config, "cli"))
