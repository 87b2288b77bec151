"""Jobs, on `control.jobs`, and their runs, on `control.run.<job>`.

A job's last run event alone says when it is due next, so nothing reads the earlier ones.
"""

from datetime import datetime
from typing import Literal

from clawbus_common.events.base import Address, Audience, Frozen

JobSession = Literal["main", "isolated"]
RunOutcome = Literal["ok", "silent", "stopped", "failed", "undelivered"]


class Schedule(Frozen):
    """When a job runs. With neither an interval nor an expression, `first` is the only time."""

    first: datetime
    every_seconds: float | None = None
    cron: str | None = None
    zone: str
    made: datetime | None = None
    """What the clock said when the job was added."""
    is_delay: bool = False
    """Its only time was given as a span from `made`."""

    @property
    def repeats(self) -> bool:
        return bool(self.every_seconds or self.cron)


class Creator(Frozen):
    """Who asked for a job. It runs only while they keep the access that they had."""

    audience: Audience
    sender: str | None = None
    """The person, as `<channel>:<id>`. Unset for the command line, HTTP and devices."""
    agent_id: str | None = None
    session_key: str | None = None
    """Where the job was asked for. Unset, as is the agent, for `clawbus cron`."""


class Job(Frozen):
    id: str
    fingerprint: str
    """The same for the same request, so that asking again adds nothing."""
    name: str
    text: str
    schedule: Schedule
    session: JobSession | None = None
    """Where the agent works on `text`. Unset for a reminder, which is sent as it is."""
    model: str | None = None
    agent_id: str
    creator: Creator
    to: Address | None = None


class JobAdded(Frozen):
    type: Literal["job.added"] = "job.added"
    job: Job
    borrowed: tuple[str, ...] = ()


class JobRemoved(Frozen):
    type: Literal["job.removed"] = "job.removed"
    job: str


class RunStarted(Frozen):
    """Starts one run. It is appended conditionally, so only one of several routers starts it."""

    type: Literal["run.started"] = "run.started"
    job: str
    heartbeat_of: str | None = None
    """The agent, if this is a heartbeat's run. `job` then names no stored job."""
    due: datetime
    at: datetime
    next_due: datetime | None = None
    failures: int = 0
    """How many runs in a row had gone wrong before this one."""


class RunEnded(Frozen):
    type: Literal["run.ended"] = "run.ended"
    run: RunStarted
    outcome: RunOutcome
    reason: str | None = None
    reply_seq: int | None = None
    """What it sent. The text stays on `out.*`, where erasing its session reaches it."""

    @property
    def went_wrong(self) -> bool:
        return self.outcome in ("failed", "undelivered")


ScheduleEvent = JobAdded | JobRemoved | RunStarted | RunEnded
