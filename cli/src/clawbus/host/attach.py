"""Runs a command against the log of the running gateway."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from clawbus.host.process_locks import holder
from clawbus_common.bus.connection import open_log
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

Result = TypeVar("Result")

BROKER_RESTART_SECONDS = 10


def with_log(action: Callable[[LiveConfig, Log], Awaitable[Result]]) -> Result:
    """Connects to the running gateway's log, runs `action`, and returns its result."""

    async def attached() -> Result:
        config = LiveConfig(Home.from_environment())
        # A gateway that runs may be restarting its broker, as it does to erase many events.
        patience = 0 if holder(config.home, "ready") is None else BROKER_RESTART_SECONDS
        try:
            async with open_log(config, "cli", patience=patience) as log:
                return await action(config, log)
        except BUS_ERRORS as error:
            raise ClawbusError(
                tr("The gateway's event log stopped answering ({error}).", error=cause_of(error))
            ) from None

    return asyncio.run(attached())
