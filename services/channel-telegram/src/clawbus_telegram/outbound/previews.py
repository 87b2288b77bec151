"""Shows that an answer is on its way: typing, and then its text as it is written.

A preview never becomes the answer. In a private chat it is a draft, which Telegram does not keep.
Groups have no drafts, so there it is a silent message that is deleted afterwards.
"""

import asyncio
import logging
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import TTLCache

from clawbus_common.bus.progress import Progress
from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_common.runtime.service import Service
from clawbus_telegram.accounts import Accounts, Bot
from clawbus_telegram.api.failures import CallFailed, Failure, Refused, Unavailable
from clawbus_telegram.formatting.parts import Text
from clawbus_telegram.outbound.pacing import Pace, is_group
from clawbus_telegram.outbound.preview_text import preview_text
from clawbus_telegram.outbound.stale_previews import Leftovers, Posted
from clawbus_telegram.outbound.status import (
    MOST_FAILURES,
    MOST_REMEMBERED,
    OVERTAKE_AFTER_SECONDS,
    STRAGGLER_SECONDS,
)

logger = logging.getLogger(__name__)

# Telegram shows typing for 5 s, and a draft for 30 s.
TYPING_SECONDS = 4.0
DRAFT_SECONDS = 20.0
CHAT_PACE_SECONDS = 1.0
GROUP_PACE_SECONDS = 4.0
TICK_SECONDS = 0.25
# The end of a turn may never be heard of, as when its session is forgotten.
GIVE_UP_SECONDS = 120


@dataclass(eq=False)
class Writing:
    to: Address
    heard_at: float = 0.0
    written: str = ""
    typing_due: float = 0.0
    preview_due: float = 0.0
    shown: Text | None = None
    shown_at: float = 0.0
    failures: int = 0
    draft_id: int = field(default_factory=lambda: 1 + secrets.randbelow(2**31 - 1))
    posted: Posted | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    calling: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def pace(self) -> float:
        return GROUP_PACE_SECONDS if is_group(self.to) else CHAT_PACE_SECONDS


class Previews:
    def __init__(self, service: Service, accounts: Accounts, pace: Pace) -> None:
        self._service = service
        self._accounts = accounts
        self._pace = pace
        self._leftovers = Leftovers(service.log)
        self._turns: dict[tuple[Address, str], Writing] = {}
        self._answered: TTLCache[tuple[Address, str], bool] = TTLCache(MOST_REMEMBERED, STRAGGLER_SECONDS)

    async def clear_leftovers(self, tasks: asyncio.TaskGroup) -> None:
        self._turns.clear()
        for posted in await self._leftovers.all():
            tasks.create_task(self._delete(posted))

    def take(self, progress: Progress, tasks: asyncio.TaskGroup) -> None:
        turn = progress.to, progress.cause
        # Only from a model call's start: without its beginning, a text could show the end of a secret.
        if progress.kind == "step" and turn not in self._turns and turn not in self._answered:
            self._turns[turn] = Writing(progress.to)
            tasks.create_task(self._follow(turn, self._turns[turn]))
        if not (writing := self._turns.get(turn)):
            return
        writing.heard_at = time.monotonic()
        if progress.kind in ("step", "remark"):
            writing.written = ""
        elif progress.kind == "text":
            if not writing.written:
                # So a quick answer costs no preview.
                writing.preview_due = writing.heard_at + writing.pace
            writing.written += progress.text

    async def end(self, reply: ReplyReady) -> None:
        """Waits a moment for a call that is on its way, which would show after the answer."""
        ended = []
        for cause in reply.in_reply_to:
            # A question to the owner only pauses its turn.
            if not reply.approval:
                self._answered[reply.to, cause] = True
            if writing := self._turns.pop((reply.to, cause), None):
                writing.ended.set()
                ended.append(writing)
        with suppress(TimeoutError):
            async with asyncio.timeout(OVERTAKE_AFTER_SECONDS):
                for writing in ended:
                    async with writing.calling:
                        pass

    async def _follow(self, turn: tuple[Address, str], writing: Writing) -> None:
        try:
            while not writing.ended.is_set() and time.monotonic() < writing.heard_at + GIVE_UP_SECONDS:
                async with writing.calling:
                    await self._refresh(writing)
                with suppress(TimeoutError):
                    await asyncio.wait_for(writing.ended.wait(), TICK_SECONDS)
        except Exception:
            logger.exception("Cannot show a preview in Telegram chat %s.", writing.to.chat)
        finally:
            if self._turns.get(turn) is writing:
                del self._turns[turn]
        if writing.posted:
            await self._delete(writing.posted)

    async def _refresh(self, writing: Writing) -> None:
        now, to = time.monotonic(), writing.to
        try:
            bot = self._accounts.bot(to.account)
            if now >= writing.typing_due and await self._pace.admit_progress(to, is_message=False):
                writing.typing_due = now + TYPING_SECONDS
                await bot.api.output.typing(to)
            wanted = bot.settings.streaming.shows_text and writing.failures < MOST_FAILURES
            if wanted and writing.written and now >= writing.preview_due:
                await self._preview(bot, writing)
        except CallFailed as failure:
            logger.debug("A preview in Telegram chat %s failed. %s", to.chat, failure)
            self._pace.heed(to, failure)

    async def _preview(self, bot: Bot, writing: Writing) -> None:
        now, to, output = time.monotonic(), writing.to, bot.api.output
        writing.preview_due = now + writing.pace
        text = preview_text(writing.written, self._service.config.redactor, bot.settings.text_chunk_limit)
        fading = not is_group(to) and now > writing.shown_at + DRAFT_SECONDS
        if not text or (text == writing.shown and not fading):
            return
        if not await self._pace.admit_progress(to) or writing.ended.is_set():
            return
        try:
            if not is_group(to):
                await output.draft(to, writing.draft_id, text)
            elif writing.posted:
                await output.edit(to, writing.posted.message_id, text)
            else:
                writing.posted = Posted(to=to, message_id=await output.silently(to, text))
                await self._leftovers.add(writing.posted)
        except CallFailed as failure:
            writing.failures += 1 if isinstance(failure, Unavailable) else MOST_FAILURES
            raise
        writing.shown, writing.shown_at, writing.failures = text, now, 0

    async def _delete(self, posted: Posted) -> None:
        trouble = Failure(f"Deleting a preview in Telegram chat {posted.to.chat}")
        while True:
            while not await self._pace.admit_progress(posted.to, is_message=False):
                await asyncio.sleep(TICK_SECONDS)
            try:
                with suppress(Refused):
                    await self._accounts.bot(posted.to.account).api.output.delete(
                        posted.to, posted.message_id
                    )
                return await self._leftovers.remove(posted)
            except CallFailed as failure:
                self._pace.heed(posted.to, failure)
                await asyncio.sleep(trouble.failed(str(failure), failure.retry_after))
