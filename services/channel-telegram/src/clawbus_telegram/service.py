"""The entry point of channel-telegram."""

import asyncio

from clawbus_common.runtime.service import Service
from clawbus_telegram.accounts import Accounts
from clawbus_telegram.outbound.outbox import Outbox

CONFIG_CHECK_SECONDS = 0.5


async def serve(service: Service) -> None:
    """Runs a bot for each account, following the config, and sends their replies, until it is cancelled."""
    # Telegram holds updates and the log holds replies, so nothing has to wait for the bots to be up.
    service.ready.set()
    tasks = asyncio.TaskGroup()
    accounts = Accounts(service, tasks)
    sending: asyncio.Task[None] | None = None
    try:
        async with tasks:
            while True:
                wanted = service.config.current.channels.telegram.bots
                await accounts.match(wanted)
                if wanted and not sending:
                    sending = tasks.create_task(Outbox(service, accounts).run())
                await asyncio.sleep(CONFIG_CHECK_SECONDS)
    finally:
        await accounts.close()
