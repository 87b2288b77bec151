"""Which steps of a pipeline worked on an earlier step's result."""

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.session import TurnStarted
from clawbus_common.events.work import StepFinished, WorkBegan


async def later_steps(log: Log, parent: str, step: str) -> list[str]:
    """Returns the steps that the parent's pipeline started after this one had reported.

    They rework its text, so all that they say is a copy of it. Sessions are named by subject.
    """
    later: dict[str, None] = {}
    work_ids, has_reported = set[str](), False
    async for record in log.read(parent):
        match record.event:
            case TurnStarted():
                has_reported = False
            case WorkBegan(message=task) if subjects.session(task.session_key) == step:
                work_ids.add(task.id)
            case WorkBegan(message=task) if has_reported:
                later[subjects.session(task.session_key)] = None
            case StepFinished(work=work) if work in work_ids:
                has_reported = True
    return list(later)
