"""Opens the log of a home whose gateway is stopped."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from clawbus.host.broker import Broker
from clawbus.host.lost_tail import recover_if_lost
from clawbus.host.process_locks import sole_use
from clawbus.setup.new_home import prepare_bus_token
from clawbus_common.bus.connection import open_log, outside_url
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr


class GatewayRunning(ClawbusError):
    """The log cannot be opened directly, because a gateway has it."""


@asynccontextmanager
async def offline_log(config: LiveConfig, *, syncs: bool = True) -> AsyncIterator[Log]:
    """Opens the log with a broker of its own.

    No service runs, so nothing acts on what is appended. No gateway can start meanwhile.
    """
    home = config.home
    home.run.mkdir(mode=0o700, exist_ok=True)
    async with AsyncExitStack() as stack:
        refusal = tr(
            "A gateway is running for {home}. Stop it first, with `clawbus gateway stop`.", home=home.root
        )
        stack.enter_context(sole_use(home, GatewayRunning(refusal)))
        if not outside_url(config):
            prepare_bus_token(home)
            broker = Broker(home, syncs=syncs)
            await broker.start()
            stack.push_async_callback(broker.stop)
        log = await stack.enter_async_context(open_log(config, "cli"))
        await recover_if_lost(config, log, offline=True)
        yield log
