"""Shows what a turn's tools are doing, in one silent message that is edited in place.

None of it is stored or owed. So it gives way to replies, and after a failure it would rather show nothing
than show twice.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import TTLCache

from clawbus_common.bus.progress import Progress
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady
from clawbus_common.runtime.service import Service
from clawbus_telegram.accounts import Accounts
from clawbus_telegram.api.failures import CallFailed, OutcomeUnknown, Refused
from clawbus_telegram.formatting.parts import MessageText
from clawbus_telegram.outbound.pacing import RateLimiter
from clawbus_telegram.outbound.status_text import status_text

logger = logging.getLogger(__name__)

CHAT_PACE_SECONDS = 1.5
GROUP_PACE_SECONDS = 5.0
RETRY_SECONDS = 0.5
OVERTAKE_AFTER_SECONDS = 0.5
MOST_FAILURES = 5
FORGET_TURN_SECONDS = 6 * 3600
STRAGGLER_SECONDS = 10
MOST_REMEMBERED = 4096


@dataclass(eq=False)
class Status:
    """One turn's status message: the notes that it is to show, and what it shows."""

    to: Address
    cause: str
    notes: dict[str, str] = field(default_factory=dict)
    message_id: str | None = None
    shown: str = ""
    failures: int = 0
    answered: bool = False
    overtaken: bool = False
    """The answer went out while the status was still on its way."""


@dataclass
class ChatStatuses:
    """The statuses of one chat that are out of date, and the one that is being posted."""

    stale: dict[Status, None] = field(default_factory=dict)
    posting: tuple[Status, asyncio.Event] | None = None


class Statuses:
    """Keeps each turn's status message up to date, with one task for each chat."""

    def __init__(self, service: Service, accounts: Accounts, limiter: RateLimiter) -> None:
        self._service = service
        self._accounts = accounts
        self._turns: TTLCache[tuple[Address, str], Status] = TTLCache(MOST_REMEMBERED, FORGET_TURN_SECONDS)
        self._answered: TTLCache[tuple[Address, str], bool] = TTLCache(MOST_REMEMBERED, STRAGGLER_SECONDS)
        self._chats: dict[str, ChatStatuses] = {}
        self._limiter = limiter

    def take(self, progress: Progress, tasks: asyncio.TaskGroup) -> None:
        """Adds a note to its turn's status."""
        if progress.kind == "note" and (status := self._take(progress)):
            name = subjects.chat(status.to)
            if name not in self._chats:
                self._chats[name] = ChatStatuses()
                tasks.create_task(self._keep_fresh(name, status.to))
            self._chats[name].stale[status] = None

    def forget_chats(self) -> None:
        self._chats.clear()

    def end(self, reply: ReplyReady) -> None:
        """Marks the turns that a reply answers, so that no status is posted after it."""
        # A question to the owner comes in the middle of a turn.
        for cause in () if reply.approval else reply.in_reply_to:
            self._answered[reply.to, cause] = True
            if status := self._turns.get((reply.to, cause)):
                status.answered = True

    async def wait_for_posting(self, to: Address) -> None:
        """Waits briefly for a status that is being posted, so that a reply comes below it."""
        name = subjects.chat(to)
        if (chat := self._chats.get(name)) and chat.posting:
            status, posted = chat.posting
            if not status.overtaken:
                with suppress(TimeoutError):
                    async with asyncio.timeout(OVERTAKE_AFTER_SECONDS):
                        await posted.wait()
                status.overtaken = status.answered and not posted.is_set()

    def _take(self, note: Progress) -> Status | None:
        turn = note.to, note.cause
        status = self._turns.get(turn)
        # Sub-agents work on after the answer, and a status that stands goes on following them.
        if not status or (status.answered and (status.overtaken or not status.message_id)):
            status = None if turn in self._answered else Status(*turn)
        if not status or not note.text.strip():
            return None
        self._turns[turn] = status
        status.notes[note.key or str(len(status.notes))] = self._service.config.redactor.text(note.text)
        return status

    async def _keep_fresh(self, name: str, to: Address) -> None:
        chat = self._chats[name]
        pace = GROUP_PACE_SECONDS if to.group else CHAT_PACE_SECONDS
        try:
            while chat.stale:
                status = next(iter(chat.stale))
                if not _needs_a_call(status):
                    del chat.stale[status]
                elif not await self._limiter.admit_progress(to):
                    await asyncio.sleep(RETRY_SECONDS)
                else:
                    del chat.stale[status]
                    if await self._accounts.guard.may_show_progress(to, status.cause):
                        await self._show(chat, status)
                    await asyncio.sleep(pace)
        except Exception:
            logger.exception("Cannot show progress in Telegram chat %s.", to.chat)
        finally:
            self._chats.pop(name, None)

    async def _show(self, chat: ChatStatuses, status: Status) -> None:
        text = status_text(list(status.notes.values()))
        try:
            api = self._accounts.bot(status.to.account).api.output
            if status.message_id and status.overtaken:
                await api.delete(status.to, status.message_id)
                status.message_id = None
            elif status.message_id:
                await api.edit(status.to, status.message_id, MessageText(text))
            elif not status.answered:
                chat.posting = status, asyncio.Event()
                status.message_id = await api.silently(status.to, MessageText(text))
                if status.overtaken:
                    chat.stale[status] = None
            status.shown, status.failures = text, 0
        except CallFailed as failure:
            logger.debug("A status in Telegram chat %s failed. %s", status.to.chat, failure)
            may_have_posted = isinstance(failure, OutcomeUnknown) and not status.message_id
            hopeless = isinstance(failure, Refused) or may_have_posted
            status.failures += MOST_FAILURES if hopeless else 1
            chat.stale[status] = None
            self._limiter.respect_retry_after(status.to, failure)
        finally:
            if chat.posting:
                chat.posting[1].set()
                chat.posting = None


def _needs_a_call(status: Status) -> bool:
    too_late = status.answered and not status.message_id
    changed = status.overtaken or status_text(list(status.notes.values())) != status.shown
    return changed and not too_late and status.failures < MOST_FAILURES
