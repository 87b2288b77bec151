"""Moves one bot's updates into the log.

Telegram repeats an update until a poll with a higher offset confirms it, and that poll comes only after
the update is stored or spooled. So no offset is saved: a repeat after a crash has the same id, and is ignored.
"""

import asyncio
import logging
import time
from typing import TYPE_CHECKING

from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.runtime.service import Service
from clawbus_telegram.api.failures import CallFailed, Failure
from clawbus_telegram.inbound.health import PollingHealth
from clawbus_telegram.inbound.intake import LARGEST_BATCH, Intake, Part
from clawbus_telegram.inbound.migrations import follow_migration
from clawbus_telegram.inbound.spool import Spool
from clawbus_telegram.inbound.storing import Storing
from clawbus_telegram.outbound.buttons import Presses
from clawbus_telegram.outbound.menu import Menu

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi, User

logger = logging.getLogger(__name__)

POLL_SECONDS = 30
# Only a poll that has ended shows that a failure is over.
TRIAL_POLL_SECONDS = 3
# Asked for the same offset again within 0.5 s, Telegram gives one update and hides the rest.
REPEAT_SECONDS = 0.55


class Poller:
    def __init__(self, service: Service, account: str, api: "BotApi") -> None:
        self._service = service
        self._account = account
        self._api = api
        self._me: User | None = None
        self._menu = Menu(account, api)
        self._presses = Presses(service, account, api)
        self._offset: int | None = None
        self._intake: Intake | None = None
        self._spooling = asyncio.Lock()
        self._storing = Storing(service, account, api)
        self._tasks: set[asyncio.Task[None]] = set()
        self._trouble = PollingHealth(account)

    async def run(self) -> None:
        try:
            await self._trouble.report_during(self._service.log, self._keep_polling)
        finally:
            # Whoever polls next gets these updates again.
            for task in self._tasks:
                task.cancel()
            self._intake = None

    async def _keep_polling(self) -> None:
        while True:
            try:
                await self._poll()
                self._trouble.passed()
            except CallFailed as failure:
                await asyncio.sleep(self._trouble.failed(str(failure), failure.retry_after))
            except BUS_ERRORS as error:
                await asyncio.sleep(self._trouble.failed(f"The bus said: {error!r}"))
            except Exception as error:
                # One bot's surprise must not end the others, nor the gateway.
                await asyncio.sleep(self._trouble.failed(f"Unexpected {error!r}"))

    async def _poll(self) -> None:
        if not self._me:
            self._me = await self._api.me()
            logger.info("The Telegram account %r is @%s.", self._account, self._me.username)
            self._trouble.named(self._me.username)
        await self._menu.register()
        spool = Spool(self._service.config.home, self._me.id)
        intake = self._intake = self._intake or Intake(self._api.parsed(spool.read()))
        began = time.monotonic()
        wait = TRIAL_POLL_SECONDS if self._trouble.is_failing else POLL_SECONDS
        updates = await self._api.updates(self._offset, wait if intake.is_empty else 0)
        next_poll = (time.monotonic() if updates else began) + REPEAT_SECONDS
        # The offset has done its work. Kept, it could swallow updates: after a quiet week, ids start anew.
        self._offset = None
        for update in updates:
            if update.press:
                await self._presses.take(update.press)
            if update.message:
                # Chats are stored side by side, so the new chat's messages could overtake the notice.
                await follow_migration(self._service, self._account, update.message)
            intake.add(update)
        for messages in intake.take(began, [update.id for update in updates]):
            self._tasks.add(task := asyncio.create_task(self._store(messages, self._me, intake, spool)))
            task.add_done_callback(self._tasks.discard)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=next_poll - time.monotonic())
        self._offset = intake.release()
        if self._offset is None and len(updates) >= LARGEST_BATCH:
            await self._make_way(intake, spool)
            self._offset = intake.release()
        if self._offset is None:
            await asyncio.sleep(next_poll - time.monotonic())

    async def _make_way(self, intake: Intake, spool: Spool) -> None:
        """Spools what waits for a download, so that the next poll can see the updates behind this batch."""
        async with self._spooling:
            parts = intake.unspooled(self._storing.downloading)
            updates = {part.update_id: part.json for part in parts}
            is_kept = bool(parts) and await asyncio.to_thread(spool.add, updates)
            if is_kept:
                for part in parts:
                    part.is_spooled = True

    async def _store(self, messages: list[list[Part]], me: "User", intake: Intake, spool: Spool) -> None:
        for parts in messages:
            await self._storing.store(parts, me)
        trouble = Failure("Clearing spooled Telegram updates")
        # Before the rest of an album is confirmed, or a crash would bring its start alone.
        async with self._spooling:
            while spooled := {part.update_id for parts in messages for part in parts if part.is_spooled}:
                try:
                    await asyncio.to_thread(spool.remove, spooled)
                    break
                except OSError as error:
                    await asyncio.sleep(trouble.failed(repr(error)))
            intake.stored(messages)
