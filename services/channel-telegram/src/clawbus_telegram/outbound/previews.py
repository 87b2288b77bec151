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
from clawbus_telegram.accounts import Accounts, RunningBot
from clawbus_telegram.api.failures import Backoff, CallFailed, Refused, Unavailable
from clawbus_telegram.formatting.parts import MessageText
from clawbus_telegram.outbound.pacing import RateLimiter
from clawbus_telegram.outbound.preview_text import preview_text
from clawbus_telegram.outbound.stale_previews import PostedPreview, StalePreviews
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
class Preview:
    """What has been written of one turn's answer, and what the chat shows of it."""

    to: Address
    cause: str
    heard_at: float = 0.0
    written: str = ""
    typing_due: float = 0.0
    preview_due: float = 0.0
    shown: MessageText | None = None
    shown_at: float = 0.0
    failures: int = 0
    draft_id: int = field(default_factory=lambda: 1 + secrets.randbelow(2**31 - 1))
    posted: PostedPreview | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    calling: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def pace(self) -> float:
        return GROUP_PACE_SECONDS if self.to.group else CHAT_PACE_SECONDS


class Previews:
    """Follows each running turn with a task that refreshes its preview."""

    def __init__(self, service: Service, accounts: Accounts, limiter: RateLimiter) -> None:
        self._service = service
        self._accounts = accounts
        self._limiter = limiter
        self._stale = StalePreviews(service.log)
        self._turns: dict[tuple[Address, str], Preview] = {}
        self._answered: TTLCache[tuple[Address, str], bool] = TTLCache(MOST_REMEMBERED, STRAGGLER_SECONDS)

    async def delete_stale(self, tasks: asyncio.TaskGroup) -> None:
        """Starts deleting the previews that an earlier process left in groups."""
        self._turns.clear()
        for posted in await self._stale.all():
            tasks.create_task(self._delete(posted))

    def take(self, progress: Progress, tasks: asyncio.TaskGroup) -> None:
        """Takes a turn's progress, and starts following the turn if it is new."""
        turn = progress.to, progress.cause
        # Only from a model call's start: without its beginning, a text could show the end of a secret.
        if progress.kind == "step" and turn not in self._turns and turn not in self._answered:
            self._turns[turn] = Preview(*turn)
            tasks.create_task(self._follow(turn, self._turns[turn]))
        if not (preview := self._turns.get(turn)):
            return
        preview.heard_at = time.monotonic()
        if progress.kind in ("step", "remark"):
            preview.written = ""
        elif progress.kind == "text":
            if not preview.written:
                # So a quick answer costs no preview.
                preview.preview_due = preview.heard_at + preview.pace
            preview.written += progress.text

    async def end(self, reply: ReplyReady) -> None:
        """Ends the previews that a reply answers, and waits briefly for a call that would show after it."""
        ended = []
        for cause in reply.in_reply_to:
            # A question to the owner only pauses its turn.
            if not reply.approval:
                self._answered[reply.to, cause] = True
            if preview := self._turns.pop((reply.to, cause), None):
                preview.ended.set()
                ended.append(preview)
        with suppress(TimeoutError):
            async with asyncio.timeout(OVERTAKE_AFTER_SECONDS):
                for preview in ended:
                    async with preview.calling:
                        pass

    async def _follow(self, turn: tuple[Address, str], preview: Preview) -> None:
        try:
            while not preview.ended.is_set() and time.monotonic() < preview.heard_at + GIVE_UP_SECONDS:
                async with preview.calling:
                    await self._refresh(preview)
                with suppress(TimeoutError):
                    async with asyncio.timeout(TICK_SECONDS):
                        await preview.ended.wait()
        except Exception:
            logger.exception("Cannot show a preview in Telegram chat %s.", preview.to.chat)
        finally:
            if self._turns.get(turn) is preview:
                del self._turns[turn]
        if preview.posted:
            await self._delete(preview.posted)

    async def _refresh(self, preview: Preview) -> None:
        now, to = time.monotonic(), preview.to
        try:
            bot = self._accounts.bot(to.account)
            if now >= preview.typing_due and await self._limiter.admit_progress(to, is_message=False):
                preview.typing_due = now + TYPING_SECONDS
                await bot.api.output.typing(to)
            wanted = bot.settings.streaming.shows_text and preview.failures < MOST_FAILURES
            if wanted and preview.written and now >= preview.preview_due:
                await self._show_text(bot, preview)
        except CallFailed as failure:
            logger.debug("A preview in Telegram chat %s failed. %s", to.chat, failure)
            self._limiter.respect_retry_after(to, failure)

    async def _show_text(self, bot: RunningBot, preview: Preview) -> None:
        now, to, output = time.monotonic(), preview.to, bot.api.output
        preview.preview_due = now + preview.pace
        text = preview_text(preview.written, self._service.config.redactor, bot.settings.text_chunk_limit)
        fading = not to.group and now > preview.shown_at + DRAFT_SECONDS
        if not text or (text == preview.shown and not fading):
            return
        if not await self._limiter.admit_progress(to):
            return
        if not await self._accounts.guard.may_show_progress(to, preview.cause) or preview.ended.is_set():
            return
        try:
            if not to.group:
                await output.draft(to, preview.draft_id, text)
            elif preview.posted:
                await output.edit(to, preview.posted.message_id, text)
            else:
                preview.posted = PostedPreview(to=to, message_id=await output.silently(to, text))
                await self._stale.add(preview.posted)
        except CallFailed as failure:
            preview.failures += 1 if isinstance(failure, Unavailable) else MOST_FAILURES
            raise
        preview.shown, preview.shown_at, preview.failures = text, now, 0

    async def _delete(self, posted: PostedPreview) -> None:
        backoff = Backoff(f"Deleting a preview in Telegram chat {posted.to.chat}")
        while True:
            while not await self._limiter.admit_progress(posted.to, is_message=False):
                await asyncio.sleep(TICK_SECONDS)
            try:
                with suppress(Refused):
                    await self._accounts.bot(posted.to.account).api.output.delete(
                        posted.to, posted.message_id
                    )
                return await self._stale.remove(posted)
            except CallFailed as failure:
                self._limiter.respect_retry_after(posted.to, failure)
                await asyncio.sleep(backoff.failed(str(failure), failure.retry_after))
