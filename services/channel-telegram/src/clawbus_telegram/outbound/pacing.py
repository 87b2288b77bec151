"""Keeps calls within Telegram's rate limits. Replies wait their turn; progress takes only what they leave."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachetools import TTLCache

from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_telegram.api.failures import CallFailed
from clawbus_telegram.outbound.delivery_log import DeliveryLog

CHAT_SECONDS, CHAT_BURST = 1.0, 5
# With its burst, no second holds more than Telegram's 30.
BOT_SECONDS, BOT_BURST = 1 / 27, 3
GROUP_MESSAGES_A_MINUTE = 20
KEPT_FOR_REPLIES = 8
MINUTE = 60
MOST_CHATS = 65_536


@dataclass
class Rate:
    """A call every `seconds`, or `burst` of them at once after a lull."""

    seconds: float
    burst: int
    paid_until: float = 0.0

    def free_at(self) -> float:
        return self.paid_until - (self.burst - 1) * self.seconds

    def take(self, at: float) -> None:
        self.paid_until = max(self.paid_until, at) + self.seconds


@dataclass
class ChatLimit:
    """The rate limits of one chat."""

    in_group: bool
    rate: Rate = field(default_factory=lambda: Rate(CHAT_SECONDS, CHAT_BURST))
    latest: deque[float] = field(default_factory=lambda: deque(maxlen=GROUP_MESSAGES_A_MINUTE))

    def free_at(self, *, spare: bool = False) -> float:
        """Returns when the next message may go. With `spare`, that leaves room for replies."""
        most = GROUP_MESSAGES_A_MINUTE - (KEPT_FOR_REPLIES if spare else 0)
        minute_over = self.latest[-most] + MINUTE if self.in_group and len(self.latest) >= most else 0
        return max(minute_over, self.rate.free_at() + (2 * CHAT_SECONDS if spare else 0))

    def take(self, at: float) -> None:
        self.rate.take(at)
        self.latest.append(at)


class RateLimiter:
    """The rate limits of every bot and chat."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._chats: TTLCache[str, ChatLimit] = TTLCache(MOST_CHATS, 2 * MINUTE)
        self._bots: dict[str, Rate] = {}
        self._replying: Counter[str] = Counter()
        self._silent_until: dict[str, float] = {}

    @contextmanager
    def replying(self, to: Address) -> Iterator[None]:
        """While a reply waits or is being sent, its chat gets no call for progress."""
        name = subjects.chat(to)
        self._replying[name] += 1
        try:
            yield
        finally:
            self._replying[name] -= 1
            if not self._replying[name]:
                del self._replying[name]

    async def admit_reply(self, to: Address) -> None:
        """Waits until a reply may be sent to the chat, which then counts as sent."""
        await _sleep_until(self._chat_limit(to).free_at())
        bot = self._bot(to)
        slot = max(time.monotonic(), bot.free_at())
        bot.take(slot)
        await _sleep_until(slot)
        while self._is_silenced(name := subjects.chat(to)):
            await _sleep_until(self._silent_until[name])
        self._chat_limit(to).take(time.monotonic())

    async def admit_progress(self, to: Address, *, is_message: bool = True) -> bool:
        """Whether a call may be made right now, which then counts as made."""
        if not self._has_room(to, is_message):
            return False
        try:
            # After a restart, only the delivery log knows of a silence that Telegram asked for.
            deferred = (await DeliveryLog.open(self._log, to)).pause_left
        except BUS_ERRORS:
            return False
        if deferred or not self._has_room(to, is_message):
            return False
        self._bot(to).take(time.monotonic())
        if is_message:
            self._chat_limit(to).take(time.monotonic())
        return True

    def respect_retry_after(self, to: Address, failure: CallFailed) -> None:
        """Holds back calls to the chat for as long as a failure asks."""
        if failure.retry_after:
            name, until = subjects.chat(to), time.monotonic() + failure.retry_after
            self._silent_until[name] = max(until, self._silent_until.get(name, 0))

    def _has_room(self, to: Address, is_message: bool) -> bool:
        name = subjects.chat(to)
        free_at = max(self._bot(to).free_at(), self._chat_limit(to).free_at(spare=True) if is_message else 0)
        return free_at <= time.monotonic() and name not in self._replying and not self._is_silenced(name)

    def _is_silenced(self, name: str) -> bool:
        if self._silent_until.get(name, 0) <= time.monotonic():
            self._silent_until.pop(name, None)
        return name in self._silent_until

    def _bot(self, to: Address) -> Rate:
        return self._bots.setdefault(to.account, Rate(BOT_SECONDS, BOT_BURST))

    def _chat_limit(self, to: Address) -> ChatLimit:
        name = subjects.chat(to)
        # Stored again each time, so that it expires only after a lull.
        limit = self._chats[name] = self._chats.get(name) or ChatLimit(to.group)
        return limit


async def _sleep_until(moment: float) -> None:
    while (left := moment - time.monotonic()) > 0:
        await asyncio.sleep(left)
