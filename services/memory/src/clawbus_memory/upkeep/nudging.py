"""Keeps idle consumers near the end of the log.

A broker stores a consumer's place only when it delivers something. So at each start it would read the
whole log for one that has never had an event, such as that of webhooks in a home that uses none.
"""

import time
from contextlib import suppress

from clawbus_common import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.upkeep import ConsumerNudged
from clawbus_common.log import BUS_ERRORS, Log

FAR_BEHIND = 10_000
"""In events, which is about one of the broker's files."""


class Nudger:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._looked_at = 0
        self._started = self._next_look = time.monotonic()
        self._last_nudges: dict[str, int] = {}

    async def nudge_if_due(self) -> None:
        # The broker may be away for a moment, and this can wait for the next look.
        with suppress(*BUS_ERRORS):
            await self._nudge()

    async def _nudge(self) -> None:
        head, now = await self._log.head(), time.monotonic()
        if head - self._looked_at < FAR_BEHIND and now < self._next_look:
            return
        for consumer in await self._log.jetstream.consumers_info(subjects.STREAM):
            wildcard = consumer.config.filter_subject
            # The runners are never idle while the log grows, and a nudge must not pass for a session.
            if not (consumer.config.durable_name and wildcard) or wildcard == subjects.ALL_SESSIONS:
                continue
            done = consumer.ack_floor.stream_seq if consumer.ack_floor else 0
            place = max(done, self._last_nudges.get(consumer.name, 0))
            # One that nobody pulls from, as after a bot's removal, would show the nudge as a backlog.
            if head - place >= FAR_BEHIND and consumer.num_waiting and not consumer.num_pending:
                subject = wildcard.replace(">", "nudge")
                nudge = await self._log.append(subject, ConsumerNudged(), Origin(cause="upkeep"))
                self._last_nudges[consumer.name] = nudge.seq
        self._looked_at = head
        # A consumer may start long after this service. A look can load files, so the pauses double.
        self._next_look = now + (now - self._started)
