"""Puts one bot's messages on the log, each with its files."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from opentelemetry.trace import SpanKind

from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.channel import MessageReceived, TurnOptions
from clawbus_common.events.forgetting import MessagesForgotten
from clawbus_common.home.disk import DiskFull
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import command_in
from clawbus_telegram import CHANNEL
from clawbus_telegram.api.failures import Backoff, CallFailed
from clawbus_telegram.formatting.parts import MessageText
from clawbus_telegram.inbound.buffer import PendingUpdate, whole_message
from clawbus_telegram.inbound.content import files_in
from clawbus_telegram.inbound.downloads import Downloads
from clawbus_telegram.inbound.gate import Gate
from clawbus_telegram.inbound.incoming import received
from clawbus_telegram.inbound.migrations import follow_migration
from clawbus_telegram.inbound.overheard import OverheardStore, WaitingLine
from clawbus_telegram.own_groups.intake import GroupIntake

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi, User

DISK_RETRY_SECONDS = 2


class InboundWriter:
    """Appends the messages that the gate admits to `in.telegram.*`."""

    def __init__(self, service: Service, account: str, api: "BotApi", groups: GroupIntake) -> None:
        self._service = service
        self._account = account
        self._api = api
        self._groups = groups
        self._overheard = OverheardStore(service.config)
        self._gate = Gate(service, self._overheard)
        self._downloads = Downloads(api, service.log.blobs)
        self.downloading: set[int] = set()
        """The chats whose next message waits for its files."""

    async def store(self, parts: list[PendingUpdate], me: "User") -> None:
        """Stores one message, given as its updates. It tries for as long as it takes, while Telegram keeps them."""
        backoff = Backoff(f"InboundWriter Telegram update {parts[0].update_id}")
        is_told = False
        while True:
            try:
                return await self._store(parts, me)
            except DiskFull:
                backoff.failed("The disk is full.")
                if not is_told:
                    is_told = True
                    await self._tell_of_full_disk(parts[0], me)
                await asyncio.sleep(DISK_RETRY_SECONDS)
            except Exception as error:
                await asyncio.sleep(backoff.failed(repr(error)))

    async def _tell_of_full_disk(self, part: PendingUpdate, me: "User") -> None:
        """Tells the sender that the disk is full, directly, since the log has no room for it."""
        if message := received(part.update_id, part.message, self._account, me):
            text = MessageText(
                tr(
                    "My disk is full, so I cannot take messages now. Telegram keeps yours for a day, "
                    "and I will answer if there is room by then."
                )
            )
            with suppress(CallFailed):
                await self._api.output.silently(message.address, text)

    async def _store(self, parts: list[PendingUpdate], me: "User") -> None:
        # Again, since a group counts as known only once its earlier messages are stored.
        await follow_migration(self._service, self._account, parts[0].message)
        # With the last part's id, an album's tail that comes again is a repeat, and one that has grown is not.
        whole = self._groups.without_others(whole_message(parts))
        message = received(parts[-1].update_id, whole, self._account, me)
        if not message or await self._groups.take_message(message, parts[0].sent):
            return
        if not await self._gate.admits(message, parts[0]):
            return
        if await self._is_forgotten(message):
            lines = self._overheard_before(message, parts[0])
        else:
            lines = await self._append(message, parts, me)
        # After a crash here, Telegram repeats the message, which takes the same lines and counts once.
        if lines:
            await asyncio.to_thread(self._overheard.drop, message.address, lines)

    def _overheard_before(self, message: MessageReceived, first: PendingUpdate) -> list[WaitingLine]:
        """Returns the lines that a message takes to its group's turn. A command leaves them for the next."""
        triggers = self._service.config.current.session.reset_triggers
        if message.chat_kind != "group" or command_in(message.text, triggers):
            return []
        return self._overheard.before(message.address, first.update_id, first.sent)

    async def _append(
        self, message: MessageReceived, parts: list[PendingUpdate], me: "User"
    ) -> list[WaitingLine]:
        """Downloads a message's files, and appends it with its group's waiting lines, which it returns."""
        bot = self._service.config.current.channels.telegram.bots.get(self._account)
        if bot and bot.streaming.shows_text:
            message = message.model_copy(update={"options": TurnOptions(live=True)})
        subject = subjects.inbound(message.address)
        attributes = {"messaging.system": CHANNEL, "messaging.message.id": message.id}
        with self._service.tracer.span("telegram receive", None, attributes, SpanKind.CONSUMER) as span:
            shown = (self._groups.without_others(part.message) for part in parts)
            if files := [file for each in shown for file in files_in(each, me)]:
                self.downloading.add(chat := parts[0].message.chat.id)
                try:
                    attachments = await self._downloads.fetch(files, subject)
                finally:
                    self.downloading.discard(chat)
                message = message.model_copy(update={"attachments": attachments})
            # Only now, since `forget` may have erased them during the download.
            if lines := self._overheard_before(message, parts[0]):
                message = message.model_copy(update={"overheard": tuple(line.as_event() for line in lines)})
            origin = within(span, Origin(cause=message.id))
            await self._service.log.append(subject, message, origin, key=message.id)
        return lines

    async def _is_forgotten(self, message: MessageReceived) -> bool:
        erased = await self._service.log.last(subjects.forgotten(message.address))
        return bool(erased and isinstance(erased.event, MessagesForgotten) and message.id in erased.event.ids)
