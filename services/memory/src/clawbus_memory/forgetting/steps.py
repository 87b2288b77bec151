"""Which steps of a pipeline worked on an earlier step's result."""

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.session import TurnStarted
from clawbus_common.events.work import StepFinished, WorkBegan


async def later_steps(log: Log, parent: str, step: str) -> list[str]:
    """The sessions that the parent's pipeline hired after this one had reported. All are named by subject.

    They rework that text, so all that they say is a copy of it.
    """
    later: dict[str, None] = {}
    works, has_reported = set[str](), False
    async for record in log.read(parent):
        match record.event:
            case TurnStarted():
                has_reported = False
            case WorkBegan(letter=letter) if subjects.session(letter.session_key) == step:
                works.add(letter.id)
            case WorkBegan(letter=letter) if has_reported:
                later[subjects.session(letter.session_key)] = None
            case StepFinished(work=work) if work in works:
                has_reported = True
    return list(later)
