"""The arguments and output of `clawbus cron`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.bus.rpc import Method
    from clawbus_common.contracts.schedules import JobActionRequest, JobStatus

app = typer.Typer(help="Reminders and scheduled turns.", no_args_is_help=True)

JobArgument = Annotated[str, typer.Argument(help="The job's id or name.")]


@app.command()
def add(
    message: Annotated[str, typer.Option("--message", "-m", help="The reminder, or the agent's task.")],
    name: Annotated[str | None, typer.Option(help="The start of the message if left out.")] = None,
    at: Annotated[str | None, typer.Option(help="Once: an ISO time, or a delay such as 20m.")] = None,
    every: Annotated[str | None, typer.Option(help="An interval, such as 5m, 2h or 1d.")] = None,
    cron: Annotated[str | None, typer.Option(help='A cron expression, such as "0 8 * * *".')] = None,
    tz: Annotated[str | None, typer.Option(help="A time zone; the user's if left out.")] = None,
    to: Annotated[str | None, typer.Option(help="Such as telegram:42; the owner's chat if left out.")] = None,
    account: Annotated[str | None, typer.Option(help="The Telegram account that sends.")] = None,
    session: Annotated[
        Literal["main", "isolated"] | None,
        typer.Option(help="Makes it an agent's turn: in the chat's session, or without its history."),
    ] = None,
    agent: Annotated[str | None, typer.Option(help="The chat's agent if left out.")] = None,
    model: Annotated[str | None, typer.Option(help="The turn's model; the agent's if left out.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a job. Without --session it is a reminder, which calls no model."""
    from clawbus.host.attach import with_log
    from clawbus_common.access.recipients import recipient
    from clawbus_common.bus.log import Log
    from clawbus_common.config.live import LiveConfig
    from clawbus_common.contracts.schedules import (
        ADD_JOB,
        BY_OWNER,
        AddJobRequest,
        JobStatus,
        owners_origin,
    )

    if account and to is None:
        raise ClawbusError(tr("--account needs --to."))

    async def ask(config: LiveConfig, log: Log) -> JobStatus:
        wanted = AddJobRequest(
            creator=BY_OWNER,
            origin=owners_origin("cli"),
            name=name,
            text=message,
            at=at,
            every=every,
            cron=cron,
            zone=tz,
            session=session,
            model=model,
            agent_id=agent,
            to=None if to is None else recipient(config.current, to, account, agent),
        )
        return await ADD_JOB.call(log, wanted)

    added = with_log(ask)
    _print(added, added.summary(), as_json)


@app.command("list")
def list_jobs(as_json: JsonFlag = False) -> None:
    """List the jobs, each with its next run and how its last one ended."""
    from clawbus.host.attach import with_log
    from clawbus_common.contracts.schedules import BY_OWNER, LIST_JOBS, ListJobsRequest

    jobs = with_log(lambda _, log: LIST_JOBS.call(log, ListJobsRequest(by=BY_OWNER))).jobs
    if as_json:
        print_json([job.as_json() for job in jobs])
    elif jobs:
        print(harmless("\n".join(job.summary() for job in jobs)))
    else:
        note(tr("There are no jobs. Add one with `clawbus cron add`."))


@app.command()
def remove(job: JobArgument, as_json: JsonFlag = False) -> None:
    """Remove a job."""
    from clawbus_common.contracts.schedules import REMOVE_JOB

    removed = _call(REMOVE_JOB, job)
    _print(removed, tr("Removed {job_id}: {name}", job_id=removed.id, name=removed.name), as_json)


@app.command()
def run(job: JobArgument, as_json: JsonFlag = False) -> None:
    """Run a job now. Its own times stay as they are."""
    from clawbus_common.contracts.schedules import RUN_JOB

    started = _call(RUN_JOB, job)
    _print(
        started, tr("Started {job_id}. `clawbus cron list` shows how it ends.", job_id=started.id), as_json
    )


def _call(method: "Method[JobActionRequest, JobStatus]", job: str) -> "JobStatus":
    from clawbus.host.attach import with_log
    from clawbus_common.contracts.schedules import BY_OWNER, JobActionRequest, owners_origin

    chosen = JobActionRequest(by=BY_OWNER, origin=owners_origin("cli"), job=job)
    return with_log(lambda _, log: method.call(log, chosen))


def _print(job: "JobStatus", text: str, as_json: bool) -> None:
    if as_json:
        print_json(job.as_json())
    else:
        print(harmless(text))
