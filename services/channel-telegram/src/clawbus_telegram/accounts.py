"""Keeps one connection and one poller for each account in the config."""

import asyncio
import gc
import importlib
import logging
import sys
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clawbus_common.access.own_groups import Membership
from clawbus_common.bus.lease import Lease
from clawbus_common.config.sections.channels import Account
from clawbus_common.events.base import Address
from clawbus_common.runtime.service import Service, is_ready
from clawbus_common.text.i18n import tr
from clawbus_telegram.api.connection import ConnectionSettings, connection_for
from clawbus_telegram.api.failures import Unavailable
from clawbus_telegram.inbound.poller import Poller
from clawbus_telegram.own_groups.command import GroupCommand
from clawbus_telegram.own_groups.guard import GroupGuard
from clawbus_telegram.own_groups.intake import GroupIntake

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi

logger = logging.getLogger(__name__)

ADAPTER = "clawbus_telegram.api.bot_api"
RUNNER_WAIT_SECONDS = 30


@dataclass
class RunningBot:
    """One account's settings, its connection and the task that polls for it."""

    settings: Account
    api: "BotApi"
    polling: asyncio.Task[None]
    connection: ConnectionSettings


class Accounts:
    """The bots that this process runs."""

    def __init__(self, service: Service, tasks: asyncio.TaskGroup) -> None:
        self._service = service
        self._tasks = tasks
        self._bots: dict[str, RunningBot] = {}
        self.guard = GroupGuard(service, self._membership)
        self._group_command = GroupCommand(service, self.guard)

    def bot(self, account: str) -> RunningBot:
        """Returns an account's bot, with its current settings. Raises `Unavailable` if it is not enabled."""
        if account not in self._bots:
            raise Unavailable(
                tr("The account {account!r} is not enabled under channels.telegram.", account=account)
            )
        bot = self._bots[account]
        bot.settings = self._service.config.current.channels.telegram.bots.get(account, bot.settings)
        return bot

    async def match(self, wanted: dict[str, Account]) -> None:
        """Starts, stops and restarts bots until they are the wanted ones."""
        for account, bot in list(self._bots.items()):
            if account not in wanted or self._connection(wanted[account]) != bot.connection:
                bot.polling.cancel()
                await asyncio.wait([bot.polling])
                await self._bots.pop(account).api.close()
        for account, settings in wanted.items():
            if account not in self._bots:
                self._bots[account] = await self._start(account, settings)

    async def close(self) -> None:
        await asyncio.gather(*(bot.api.close() for bot in self._bots.values()))

    async def _start(self, account: str, settings: Account) -> RunningBot:
        if ADAPTER not in sys.modules:
            await self._let_the_runner_start()
            await asyncio.to_thread(importlib.import_module, ADAPTER)
            # It stays for good, and walking it in each full collection would stall turns.
            gc.freeze()
        adapter = importlib.import_module(ADAPTER)
        logger.info("Starting the Telegram account %r.", account)
        connection = self._connection(settings)
        api: BotApi = adapter.BotApi(*connection)
        # The whole token, not the bot's id: a revoked token must not keep the lease from a good one.
        lease = Lease(self._service.log, f"telegram poller {connection.token}")
        groups = GroupIntake(self._service, account, self.guard, self._group_command)
        polling = self._tasks.create_task(lease.run(Poller(self._service, account, api, groups).run))
        return RunningBot(settings, api, polling, connection)

    async def _membership(self, group: Address, known: Collection[str]) -> Membership:
        return await self.bot(group.account).api.membership(group.chat, known)

    def _connection(self, settings: Account) -> ConnectionSettings:
        return connection_for(settings, self._service.config.environment)

    async def _let_the_runner_start(self) -> None:
        """Waits for a runner in this process to be ready, since imports in one process slow each other."""
        deadline = time.monotonic() + RUNNER_WAIT_SECONDS
        while "clawbus_runner.service" in sys.modules and time.monotonic() < deadline:
            if await is_ready(self._service.log, "agent-runner", here=True):
                return
            await asyncio.sleep(0.05)
