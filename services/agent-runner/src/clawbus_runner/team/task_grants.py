"""What the owner has granted to one task, in whichever session and runner it goes on.

A task is all the work that one message causes, so its events are kept under the origin's cause.
"""

from dataclasses import dataclass

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.grants import AccessGranted, Grant, QuestionReserved


@dataclass(frozen=True)
class TaskGrants:
    """A task's grants and the latest call to ask for one, as of the event `head`."""

    grants: tuple[Grant, ...] = ()
    asker: QuestionReserved | None = None
    head: int = 0


async def read_task(log: Log, cause: str) -> TaskGrants:
    records = [record async for record in log.read(subjects.grants(cause))]
    events = [record.event for record in records]
    return TaskGrants(
        tuple(dict.fromkeys(event.grant for event in events if isinstance(event, AccessGranted))),
        next((event for event in reversed(events) if isinstance(event, QuestionReserved)), None),
        records[-1].seq if records else 0,
    )


async def grants_of_task(log: Log, cause: str) -> tuple[Grant, ...]:
    return (await read_task(log, cause)).grants


async def grant_to_task(log: Log, origin: Origin, session_key: str, grant: Grant) -> None:
    """Records a grant. Doing so twice changes nothing."""
    await log.append(
        subjects.grants(origin.cause), AccessGranted(session_key=session_key, grant=grant), origin
    )
