"""Limits how many messages may wait in one session."""

from cachetools import LRUCache

from clawbus_common.bus.log import Log
from clawbus_common.contracts.queue_depth import WAITING, QueueDepthRequest
from clawbus_common.errors import ClawbusError

UNCHECKED_MESSAGES = 100
"""How many messages a session may get before a runner is asked, so that an ordinary turn asks nothing."""
ANSWER_SECONDS = 1


class QueueLimit:
    """Counts down each session's room, and asks a runner for the true count only when that has run out."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._room: LRUCache[str, int] = LRUCache(10_000)

    async def has_room_for_one(self, subject: str, most: int) -> bool:
        """Whether a session can take one more message, which then counts as taken."""
        room = min(self._room.get(subject, UNCHECKED_MESSAGES), most)
        if room <= 0:
            try:
                waiting = await WAITING.call(
                    self._log, QueueDepthRequest(subject=subject), timeout=ANSWER_SECONDS
                )
                room = most - waiting.count
            except ClawbusError:
                # With no runner, what waits is only on the disk.
                room = min(UNCHECKED_MESSAGES, most)
        self._room[subject] = room - 1
        return room > 0
