"""One limit on depth and hops for all the work that a user's message causes, in whichever session and runner."""

from contextlib import suppress

from clawbus_common.bus.log import Conflict, Log
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.messages import DelegatedTask
from clawbus_common.events.work import HopsCounted


class HopLimitReached(ClawbusError):
    pass


async def count_hop(log: Log, config: Config, origin: Origin, task: DelegatedTask) -> None:
    """Counts a task against the limits, or raises `HopLimitReached`. Counting it again changes nothing."""
    sender = config.agents.find(task.sender.id) or config.agents.default
    if task.delegation.depth > (deepest := config.subagents(sender).max_spawn_depth):
        raise HopLimitReached(
            f"This work is already {deepest} agents deep (subagents.maxSpawnDepth). Do it yourself."
        )
    subject, most = subjects.hops(origin.cause), config.agents.defaults.subagents.max_hops
    while True:
        last = await log.last(subject)
        counted = last.event.work if last and isinstance(last.event, HopsCounted) else ()
        if task.id in counted:
            return
        if len(counted) >= most:
            raise HopLimitReached(
                f"The hop limit is reached: this request has passed between agents {most} times "
                "(agents.defaults.subagents.maxHops). Answer with what you have."
            )
        with suppress(Conflict):
            await log.append(
                subject, HopsCounted(work=(*counted, task.id)), origin, after=last.seq if last else 0
            )
            return
