"""Limits how many messages may wait in one session."""

from cachetools import LRUCache

from clawbus_common.bus.log import Log
from clawbus_common.contracts.queue_depth import WAITING, WaitingWanted
from clawbus_common.errors import ClawbusError

UNASKED = 100
"""How many messages a session may get before a runner is asked, so that an ordinary turn asks nothing."""
ANSWER_SECONDS = 1
NOTICES = {
    "en": "This message was not taken: {most:,} are waiting here already (messages.queue.maxWaiting). "
    "Send it again later, or send /stop to drop them.",
    "zh": "这条消息未被接收：这里已有 {most:,} 条消息在排队（messages.queue.maxWaiting）。"
    "请稍后重发，或发送 /stop 清空队列。",
}


class QueueLimit:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._room: LRUCache[str, int] = LRUCache(10_000)

    async def takes_one(self, subject: str, most: int) -> bool:
        room = min(self._room.get(subject, UNASKED), most)
        if room <= 0:
            try:
                waiting = await WAITING.call(
                    self._log, WaitingWanted(subject=subject), timeout=ANSWER_SECONDS
                )
                room = most - waiting.count
            except ClawbusError:
                # With no runner, what waits is only on the disk.
                room = min(UNASKED, most)
        self._room[subject] = room - 1
        return room > 0
