"""What the router can be asked about jobs."""

import uuid
from datetime import datetime
from typing import Any, Literal

from pydantic.alias_generators import to_camel

from clawbus_common.bus.rpc import Method
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import chat_address
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER, Address, Frozen, Origin
from clawbus_common.events.schedules import Creator, JobSession, RunOutcome

LONGEST_JOB_TEXT = 8000
BY_OWNER = Creator(audience=OWNER)
"""Who asks at the command line or in the dashboard."""


class AddJobRequest(Frozen):
    """As people write it. The router checks it."""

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


class JobStatus(Frozen):
    id: str
    name: str
    kind: Literal["reminder", "main", "isolated", "heartbeat"]
    message: str
    schedule: str
    tz: str
    agent_id: str
    audience: str
    to: str | None
    next_run_at: datetime | None
    paused: str | None = None
    """Why it does not fire for now."""
    last_run: LastRun | None = None

    def as_json(self) -> dict[str, Any]:
        return {to_camel(name): value for name, value in self.model_dump().items()}

    def summary(self) -> str:
        following = f"{self.next_run_at:%a %Y-%m-%d %H:%M:%S} {self.tz}" if self.next_run_at else "none"
        lines = [
            f"{self.id}  {self.name}",
            f"  {self.kind}, {self.schedule}, to {self.to or 'no chat'}",
            f"  Next run: {f'paused. {self.paused}' if self.paused else following}",
        ]
        if self.kind != "reminder" and self.audience != str(OWNER):
            lines.append("  It has the files, memory and tools of that chat, and none of the owner's.")
        if run := self.last_run:
            ending = f"{run.status}{', late' if run.late else ''}{f'. {run.reason}' if run.reason else ''}"
            lines.append(f"  Last run: {run.at:%Y-%m-%d %H:%M:%S}, {ending}")
            lines += [f"  Result: {run.result}"] if run.result else []
        return "\n".join(lines)


class JobList(Frozen):
    jobs: tuple[JobStatus, ...]
    sources: tuple[str, ...] = ()
    """The subjects of the sessions in which they were written."""


def owners_origin(door: str) -> Origin:
    return Origin(cause=f"{door}_{uuid.uuid4().hex}", audience=OWNER)


def recipient(config: Config, to: str, account: str | None, agent: str | None) -> Address:
    """The chat that the owner has named, reached by the agent's own bot unless they name an account."""
    account = account or config.bot_of((agent or config.agents.default.id).lower())
    try:
        return chat_address(to.strip(), account or config.channels.telegram.default_bot)
    except ValueError as error:
        raise ClawbusError(f"Cannot send to {to[:80]!r}: {error}.") from None


ADD_JOB = Method("router", "add_job", AddJobRequest, JobStatus)
LIST_JOBS = Method("router", "list_jobs", ListJobsRequest, JobList)
REMOVE_JOB = Method("router", "remove_job", JobActionRequest, JobStatus)
RUN_JOB = Method("router", "run_job", JobActionRequest, JobStatus)
