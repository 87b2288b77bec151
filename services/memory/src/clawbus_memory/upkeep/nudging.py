"""Keeps idle consumers near the end of the log.

A broker stores a consumer's place only when it delivers something. So at each start it would read the
whole log for one that has never had an event, such as that of webhooks in a home that uses none.
"""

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

    async def nudge_if_due(self) -> None:
        # The broker may be away for a moment, and this can wait for the next look.
        with suppress(*BUS_ERRORS):
            await self._nudge()

    async def _nudge(self) -> None:
        head = await self._log.head()
        if head - self._looked_at < FAR_BEHIND:
            return
        for consumer in await self._log.jetstream.consumers_info(subjects.STREAM):
            wildcard = consumer.config.filter_subject
            # The runners are never idle while the log grows, and a nudge must not pass for a session.
            if not (consumer.config.durable_name and wildcard) or wildcard == subjects.ALL_SESSIONS:
                continue
            place = consumer.ack_floor.stream_seq if consumer.ack_floor else 0
            # One that nobody pulls from, as after a bot's removal, would show the nudge as a backlog.
            if head - place >= FAR_BEHIND and consumer.num_waiting and not consumer.num_pending:
                await self._log.append(
                    wildcard.replace(">", "nudge"), ConsumerNudged(), Origin(cause="upkeep")
                )
        self._looked_at = head
