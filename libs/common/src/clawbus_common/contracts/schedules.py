"""What the router can be asked about jobs."""

import uuid
from datetime import datetime
from typing import Any, Literal

from pydantic.alias_generators import to_camel

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import OWNER, Address, Frozen, Origin
from clawbus_common.events.schedules import Creator, JobSession, RunOutcome
from clawbus_common.text.i18n import tr, translatable

LONGEST_JOB_TEXT = 8000
BY_OWNER = Creator(audience=OWNER)
"""Who asks at the command line or in the dashboard."""
_LABELS = {
    "reminder": translatable("reminder"),
    "main": translatable("main"),
    "isolated": translatable("isolated"),
    "heartbeat": translatable("heartbeat"),
    "running": translatable("running"),
    "ok": translatable("ok"),
    "silent": translatable("silent"),
    "stopped": translatable("stopped"),
    "failed": translatable("failed"),
    "undelivered": translatable("undelivered"),
}


class AddJobRequest(Frozen):
    """A new job, as people write it. The router checks it."""

    creator: Creator
    origin: Origin
    name: str | None = None
    text: str
    at: str | None = None
    every: str | None = None
    cron: str | None = None
    zone: str | None = None
    session: JobSession | None = None
    model: str | None = None
    agent_id: str | None = None
    to: Address | None = None
    """Unset: the owner's chat."""
    quiet: bool = False
    """The turn's result goes nowhere."""


class JobActionRequest(Frozen):
    """Names a job to run or remove, and who asks."""

    by: Creator
    origin: Origin
    job: str
    """Its id or its name."""


class ListJobsRequest(Frozen):
    by: Creator


class LastRun(Frozen):
    at: datetime
    status: RunOutcome | Literal["running"]
    late: bool
    reason: str | None = None
    result: str | None = None
    """Given where there was no chat to send it to."""

    def __str__(self) -> str:
        outcome = tr(_LABELS[self.status])
        outcome = tr("{outcome}, late", outcome=outcome) if self.late else outcome
        if self.reason:
            return tr(
                "Last run: {time:%Y-%m-%d %H:%M:%S}, {outcome}. {reason}",
                time=self.at,
                outcome=outcome,
                reason=self.reason,
            )
        return tr("Last run: {time:%Y-%m-%d %H:%M:%S}, {outcome}", time=self.at, outcome=outcome)


class JobStatus(Frozen):
    """A job or a heartbeat, with its next run and its last."""

    id: str
    name: str
    kind: Literal["reminder", "main", "isolated", "heartbeat"]
    message: str
    schedule: str
    """In words, in the home's language. Code reads the next three fields, of which one is set."""
    once_at: datetime | None = None
    every_seconds: float | None = None
    cron: str | None = None
    tz: str
    agent_id: str
    audience: str
    to: str | None
    next_run_at: datetime | None
    paused: str | None = None
    """Why it does not fire for now."""
    last_run: LastRun | None = None

    def as_json(self) -> dict[str, Any]:
        """Returns the job as `clawbus cron --json` prints it."""
        fields = self.model_dump(exclude={"once_at", "every_seconds", "cron"})
        return {to_camel(name): value for name, value in fields.items()}

    def summary(self) -> str:
        """Returns the job as a few lines of a listing."""
        to = self.to or tr("no chat")
        lines = [
            tr("{kind}, {schedule}, to {chat}", kind=tr(_LABELS[self.kind]), schedule=self.schedule, chat=to)
        ]
        if self.paused:
            lines.append(tr("Next run: paused. {reason}", reason=self.paused))
        elif self.next_run_at:
            lines.append(
                tr("Next run: {time:%a %Y-%m-%d %H:%M:%S} {zone}", time=self.next_run_at, zone=self.tz)
            )
        else:
            lines.append(tr("Next run: none"))
        if self.kind != "reminder" and self.audience != str(OWNER):
            lines.append(tr("It has the files, memory and tools of that chat, and none of the owner's."))
        if run := self.last_run:
            lines.append(str(run))
            lines += [tr("Result: {result}", result=run.result)] if run.result else []
        return "\n  ".join([f"{self.id}  {self.name}", *lines])


class JobList(Frozen):
    jobs: tuple[JobStatus, ...]
    sources: tuple[str, ...] = ()
    """The subjects of the sessions in which they were written."""


def owners_origin(client: str) -> Origin:
    """Returns a new origin for what the owner asks at a client, such as `cli` or `dashboard`."""
    return Origin(cause=f"{client}_{uuid.uuid4().hex}", audience=OWNER)


ADD_JOB = Method("router", "add_job", AddJobRequest, JobStatus)
LIST_JOBS = Method("router", "list_jobs", ListJobsRequest, JobList)
REMOVE_JOB = Method("router", "remove_job", JobActionRequest, JobStatus)
RUN_JOB = Method("router", "run_job", JobActionRequest, JobStatus)
