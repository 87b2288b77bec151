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
from clawbus_common.text.i18n import tr
from clawbus_telegram.api.failures import Backoff, CallFailed
from clawbus_telegram.inbound.buffer import LARGEST_BATCH, PendingUpdate, UpdateBuffer
from clawbus_telegram.inbound.buttons import ButtonPresses
from clawbus_telegram.inbound.health import PollingHealth
from clawbus_telegram.inbound.menu import Menu
from clawbus_telegram.inbound.migrations import follow_migration
from clawbus_telegram.inbound.spool import Spool
from clawbus_telegram.inbound.storing import InboundWriter
from clawbus_telegram.own_groups.intake import GroupIntake

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi, User

logger = logging.getLogger(__name__)

POLL_SECONDS = 30
# Only a poll that has ended shows that a failure is over.
TRIAL_POLL_SECONDS = 3
# Asked for the same offset again within 0.5 s, Telegram gives one update and hides the rest.
REPEAT_SECONDS = 0.55


class Poller:
    """Long-polls for one bot, and has each chat's messages stored side by side."""

    def __init__(self, service: Service, account: str, api: "BotApi", groups: GroupIntake) -> None:
        self._service = service
        self._account = account
        self._api = api
        self._me: User | None = None
        self._menu = Menu(account, api)
        self._presses = ButtonPresses(service, account, api)
        self._offset: int | None = None
        self._buffer: UpdateBuffer | None = None
        self._spooling = asyncio.Lock()
        self._writer = InboundWriter(service, account, api, groups)
        self._groups = groups
        self._tasks: set[asyncio.Task[None]] = set()
        self._health = PollingHealth(account)

    async def run(self) -> None:
        """Polls until it is cancelled, and tries again after any failure."""
        try:
            await self._health.report_during(self._service.log, self._keep_polling)
        finally:
            # Whoever polls next gets these updates again.
            for task in self._tasks:
                task.cancel()
            self._buffer = None

    async def _keep_polling(self) -> None:
        while True:
            try:
                await self._poll()
                self._health.succeeded()
            except CallFailed as failure:
                await asyncio.sleep(self._health.failed(str(failure), failure.retry_after))
            except BUS_ERRORS as error:
                await asyncio.sleep(self._health.failed(tr("The bus said: {error!r}", error=error)))
            except Exception as error:
                # One bot's surprise must not end the others, nor the gateway.
                await asyncio.sleep(self._health.failed(tr("Unexpected {error!r}", error=error)))

    async def _poll(self) -> None:
        if not self._me:
            self._me = await self._api.me()
            logger.info("The Telegram account %r is @%s.", self._account, self._me.username)
            self._health.named(self._me.username)
        await self._menu.register()
        spool = Spool(self._service.config.home, self._me.id)
        buffer = self._buffer = self._buffer or UpdateBuffer(self._api.parsed(spool.read()))
        began = time.monotonic()
        wait = TRIAL_POLL_SECONDS if self._health.is_failing else POLL_SECONDS
        updates = await self._api.updates(self._offset, wait if buffer.is_empty else 0)
        next_poll = (time.monotonic() if updates else began) + REPEAT_SECONDS
        # The offset has done its work. Kept, it could swallow updates: after a quiet week, ids start anew.
        self._offset = None
        for update in updates:
            if update.press:
                await self._presses.take(update.press)
            if update.message:
                # Chats are stored side by side, so the new chat's messages could overtake the notice.
                await follow_migration(self._service, self._account, update.message)
            await self._groups.take_join(update)
            buffer.add(update)
        for messages in buffer.take(began, [update.id for update in updates]):
            self._tasks.add(task := asyncio.create_task(self._store(messages, self._me, buffer, spool)))
            task.add_done_callback(self._tasks.discard)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=next_poll - time.monotonic())
        self._offset = buffer.release()
        if self._offset is None and len(updates) >= LARGEST_BATCH:
            await self._spool_waiting(buffer, spool)
            self._offset = buffer.release()
        if self._offset is None:
            await asyncio.sleep(next_poll - time.monotonic())

    async def _spool_waiting(self, buffer: UpdateBuffer, spool: Spool) -> None:
        """Spools what waits for a download, so that the next poll can see the updates behind this batch."""
        async with self._spooling:
            parts = buffer.unspooled(self._writer.downloading)
            updates = {part.update_id: part.json for part in parts}
            is_kept = bool(parts) and await asyncio.to_thread(spool.add, updates)
            if is_kept:
                for part in parts:
                    part.is_spooled = True

    async def _store(
        self, messages: list[list[PendingUpdate]], me: "User", buffer: UpdateBuffer, spool: Spool
    ) -> None:
        for parts in messages:
            await self._writer.store(parts, me)
        backoff = Backoff("Clearing spooled Telegram updates")
        # Before the rest of an album is confirmed, or a crash would bring its start alone.
        async with self._spooling:
            while spooled := {part.update_id for parts in messages for part in parts if part.is_spooled}:
                try:
                    await asyncio.to_thread(spool.remove, spooled)
                    break
                except OSError as error:
                    await asyncio.sleep(backoff.failed(repr(error)))
            buffer.stored(messages)
