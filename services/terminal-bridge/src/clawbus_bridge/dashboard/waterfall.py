"""Everything that one message set off, across agents, as steps with their time and cost."""

from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime

from clawbus_common.bus.log import Log
from clawbus_common.contracts.memory import SESSIONS_OF_CAUSE, CauseRequest, SessionOfCause, WorkOfCause
from clawbus_common.events import session, steering
from clawbus_common.events.base import Usage
from clawbus_common.events.codec import Record
from clawbus_common.events.messages import Aside, Cancellation, MessageAccepted, WorkReport

LABEL_LENGTH = 200


@dataclass
class Step:
    """One bar of the waterfall. It has no `end` while it runs."""

    kind: str
    name: str
    detail: str
    session: str
    agent_id: str
    seq: int
    start: datetime
    end: datetime | None = None
    failed: bool = False
    usd: float | None = None
    usage: Usage | None = None


@dataclass(frozen=True)
class Waterfall:
    steps: list[Step]
    usd: float | None
    """Unset where no call had a known price."""
    other_usd: float
    """The part of it that belongs to no step, such as hearing and speaking."""
    saved_usd: float
    unpriced_calls: int


def total_usd(work: WorkOfCause) -> float | None:
    known = [call.usd for call in work.calls if call.usd is not None]
    return sum(known) if known else None


async def waterfall_of(log: Log, cause: str) -> Waterfall:
    """Collects the steps of every session that worked on this cause."""
    work = await SESSIONS_OF_CAUSE.call(log, CauseRequest(cause=cause))
    costs = {call.call: call.usd for call in work.calls}
    steps: list[Step] = []
    for member in work.sessions:
        lane = Lane(member, cause, costs)
        async with aclosing(log.read(member.subject, after=member.first_seq - 1)) as records:
            async for record in records:
                lane.add(record)
                if record.seq >= member.last_seq and not lane.is_waiting:
                    break
        steps += lane.steps
    return Waterfall(
        steps=sorted(steps, key=lambda step: step.seq),
        usd=total_usd(work),
        other_usd=sum(usd or 0 for usd in costs.values()),
        saved_usd=sum(call.saved_usd for call in work.calls),
        unpriced_calls=sum(call.usd is None for call in work.calls),
    )


class Lane:
    """Collects the steps in one session, and takes their costs out of `costs`."""

    def __init__(self, member: SessionOfCause, cause: str, costs: dict[str, float | None]) -> None:
        self.steps: list[Step] = []
        self._member, self._cause, self._costs = member, cause, costs
        self._open: dict[str, Step] = {}
        self._arguments: dict[str, str] = {}
        self._messages: set[str] = set()

    @property
    def is_waiting(self) -> bool:
        return bool(self._open)

    def add(self, record: Record) -> None:
        # Another message may end a step, as /stop and /approve do.
        self._end_steps(record)
        if record.origin.cause == self._cause:
            self._begin_step(record)

    def _begin_step(self, record: Record) -> None:
        def begin(step_id: str, kind: str, name: str = "", detail: str = "") -> Step:
            key, agent_id = self._member.key, self._member.agent_id
            step = Step(kind, name, detail[:LABEL_LENGTH], key, agent_id, record.seq, record.time)
            self._open[step_id] = step
            self.steps.append(step)
            return step

        match event := record.event:
            case MessageAccepted() if event.id not in self._messages:
                self._messages.add(event.id)
                kind = "report" if isinstance(event, WorkReport) else "message"
                begin(f"message {event.id}", kind, event.sender.name or event.sender.id, event.text)
                # These may never get a turn of their own.
                if isinstance(event, WorkReport | Aside):
                    self._end(record, f"message {event.id}")
            case session.TurnStarted():
                begin(event.id, "context")
            case session.ModelRequested():
                kind = "model" if event.purpose == "answer" else event.purpose
                begin(event.id, kind, event.model).usd = self._costs.pop(f"{record.subject} {event.id}", None)
            case session.ModelResponded():
                self._arguments |= {call.id: call.arguments for call in event.calls}
            case session.ToolRequested():
                begin(event.id, "tool", event.name, self._arguments.get(event.id, ""))
            case steering.ApprovalNeeded():
                begin(event.request, "approval", detail=event.question)
            case steering.CommandRequested():
                begin(event.id, "command")
            case session.TurnEnded():
                begin(event.id, "reply", detail=event.reply.text).failed = bool(event.reply.failure)

    def _end_steps(self, record: Record) -> None:
        match event := record.event:
            case session.TurnStarted() | steering.TurnSteered():
                for message in event.messages:
                    self._end(record, f"message {message}")
            case steering.CommandRequested():
                self._end(record, f"message {event.message}")
            case steering.CommandAnswered():
                self._end(record, event.request)
                if event.effect == "stop":
                    self._cut_short(record, queued=True)
            case Cancellation():
                self._end(record, f"message {event.cancels}", failed=True)
            case session.TurnEnded():
                self._cut_short(record, queued=False)
            case session.ToolRequested():
                self._end(record, event.id)
            case session.ModelResponded() if step := self._open.get(event.request):
                step.usage = event.usage
                self._end(record, event.request, detail=event.text or ", ".join(c.name for c in event.calls))
            case session.ModelFailed() | session.RequestAbandoned():
                self._end(record, event.request, failed=True, detail=event.reason)
            case session.ToolFinished():
                self._end(record, event.request, failed=event.outcome != "ok")
            case session.ContextLoaded():
                self._end(record, event.request, failed=bool(event.problem), detail=event.problem or "")
            case steering.ApprovalNeeded() | session.ReplyForwarded():
                self._end(record, event.request)

    def _cut_short(self, record: Record, *, queued: bool) -> None:
        """Ends as failed the requests that a stopped turn leaves, or with `queued` the messages that a stop drops."""
        for step_id, step in list(self._open.items()):
            if step.kind not in ("reply", "command") and (step.kind == "message") == queued:
                self._end(record, step_id, failed=True)

    def _end(self, record: Record, step_id: str, *, failed: bool = False, detail: str = "") -> None:
        if step := self._open.pop(step_id, None):
            step.end, step.detail = record.time, detail[:LABEL_LENGTH] or step.detail
            step.failed |= failed
