"""One limit on depth and hops for all the work that a user's message causes, in whichever session and runner."""

from contextlib import suppress

from clawbus_common.bus.log import Conflict, Log
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.session import MessageAccepted
from clawbus_common.events.work import HopsCounted


class TooFar(ClawbusError):
    pass


async def count_hop(log: Log, config: Config, origin: Origin, letter: MessageAccepted) -> None:
    """Counting a letter again changes nothing."""
    assert letter.delegation
    sender = config.agents.find(letter.sender.id) or config.agents.default
    if letter.delegation.depth > (deepest := config.subagents(sender).max_spawn_depth):
        raise TooFar(f"This work is already {deepest} agents deep (subagents.maxSpawnDepth). Do it yourself.")
    subject, most = subjects.hops(origin.cause), config.agents.defaults.subagents.max_hops
    while True:
        last = await log.last(subject)
        counted = last.event.work if last and isinstance(last.event, HopsCounted) else ()
        if letter.id in counted:
            return
        if len(counted) >= most:
            raise TooFar(
                f"The hop limit is reached: this request has passed between agents {most} times "
                "(agents.defaults.subagents.maxHops). Answer with what you have."
            )
        with suppress(Conflict):
            await log.append(
                subject, HopsCounted(work=(*counted, letter.id)), origin, after=last.seq if last else 0
            )
            return
