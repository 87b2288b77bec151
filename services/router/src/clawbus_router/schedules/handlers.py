"""Answers the `cron` tool and `clawbus cron`: checks what is asked, and who asks."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import aclosing, suppress
from datetime import timedelta, tzinfo

from clawbus_common.access import session_keys
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.contracts.memory import ERASE_JOBS, Nothing
from clawbus_common.contracts.schedules import (
    LONGEST_JOB_TEXT,
    AddJobRequest,
    JobActionRequest,
    JobList,
    JobStatus,
    LastRun,
    ListJobsRequest,
)
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.events.schedules import Creator, Job
from clawbus_common.runtime.clocks import Clock
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_router.schedules import calendar, chats, heartbeat, run_specs
from clawbus_router.schedules.job_store import Jobs, JobStore, LatestRun
from clawbus_router.schedules.timetable import Timetable

LONGEST_NAME = 80
SHOWN_TEXT = 200


class JobHandlers:
    """Serves the requests in `contracts.schedules`. Each raises `ClawbusError` with the reason to refuse."""

    def __init__(self, service: Service, store: JobStore, timetable: Timetable, clock: Clock) -> None:
        self._log = service.log
        self._config = service.config
        self._store = store
        self._timetable = timetable
        self._clock = clock

    async def add(self, request: AddJobRequest) -> JobStatus:
        """Adds a job. The same request again adds nothing, and returns the first job."""
        config = self._config.current
        job = self._job_for(config, request)
        if reason := chats.why_paused(config, job):
            raise ClawbusError(tr("This job could not run. {reason}", reason=reason))
        _check_frequency(config, job, request.origin)
        unlisted = await self._unlisted()
        return await self._status(
            await self._store.add(
                job, request.origin, lambda jobs: _check_job_limit(config, job, jobs, unlisted)
            )
        )

    async def list(self, request: ListJobsRequest) -> JobList:
        """Lists the jobs that the caller may see and, for the owner, the heartbeats."""
        by = request.by
        jobs = await self._visible(by)
        agents = (
            heartbeat.agents_with_tasks(self._config.current, self._config.home)[0]
            if by.audience == OWNER
            else []
        )
        statuses = await asyncio.gather(
            *map(self._status, jobs),
            *(self._heartbeat_status(agent) for agent in agents if by.agent_id in (None, agent.id)),
        )
        sources = {subjects.session(job.creator.session_key) for job in jobs if job.creator.session_key}
        return JobList(jobs=tuple(statuses), sources=tuple(sorted(sources)))

    async def remove(self, request: JobActionRequest) -> JobStatus:
        """Removes a job, and has the memory service erase its text."""
        job = await self._find(request)
        sender = request.by.sender
        is_owner = request.by.audience == OWNER or f"telegram:{sender}" in self._config.current.owners
        if job.creator.audience.kind == "group" and sender != job.creator.sender and not is_owner:
            raise ClawbusError(tr("Only the person who added this job, or the owner, can remove it."))
        await self._store.remove(job.id, request.origin)
        # A memory service that is away or busy finds the removal by itself.
        with suppress(ClawbusError):
            await ERASE_JOBS.call(self._log, Nothing(), timeout=10)
        return await self._status(job)

    async def run(self, request: JobActionRequest) -> JobStatus:
        """Runs a job now, besides its own times."""
        if request.by.audience != OWNER or request.origin.trigger:
            raise ClawbusError(tr("Only the owner can have a job run ahead of its time."))
        job = await self._find(request)
        if reason := chats.why_paused(self._config.current, job):
            raise ClawbusError(tr("The job {id} is paused. {reason}", id=job.id, reason=reason))
        latest, now = await LatestRun.of(self._log, job.id), self._clock()
        if latest.is_running or not await latest.start(
            self._log, job.creator.audience, now, now, self._timetable.next_run(job, latest, now)
        ):
            raise ClawbusError(tr("The job {id} is running already.", id=job.id))
        return await self._status(job)

    def _job_for(self, config: Config, request: AddJobRequest) -> Job:
        """Checks a request, and fills in the agent, the chat and the time zone that it leaves out."""
        creator, text = request.creator, request.text.strip()
        if not 0 < len(text) <= LONGEST_JOB_TEXT:
            raise ClawbusError(
                tr("A job's message must have 1 to {most:,} characters.", most=LONGEST_JOB_TEXT)
            )
        schedule = calendar.parse(
            request.at, request.every, request.cron, request.zone or str(config.timezone), self._clock()
        )
        bots = config.channels.telegram.bots
        if request.to and request.to.channel == "telegram" and request.to.account not in bots:
            raise ClawbusError(
                tr(
                    "There is no Telegram account {account!r} in channels.telegram.",
                    account=request.to.account,
                )
            )
        if not request.session and (request.model or request.quiet):
            raise ClawbusError(
                tr("A reminder is only sent, so it has no model and needs a chat. Give a session.")
            )
        if request.model and creator.audience != OWNER:
            raise ClawbusError(tr("Only the owner can choose a model, in a private chat. Leave out model."))
        if request.model and config.model_ref(request.model) not in config.known_models:
            known = ", ".join(config.known_models)
            raise ClawbusError(
                tr(
                    "The model {model!r} is not in the config. Use one of: {known}.",
                    model=request.model[:80],
                    known=known,
                )
            )
        target = request.to and chats.next_turn_in(config, request.to)
        agent_id = (request.agent_id or (target.agent_id if target else config.agents.default.id)).lower()
        to = request.to or chats.chat_for(config, agent_id)
        if to.channel == "cli" and creator.session_key and not session_keys.is_reserved(creator.session_key):
            to = chats.terminal(creator.session_key)
        # "In 20 minutes" is another job when it is asked for in another message.
        occasion = request.origin.cause if request.at and calendar.is_relative(request.at) else ""
        return Job(
            id=secrets.token_hex(4),
            fingerprint=subjects.token(_asked_for(request) + occasion),
            name=" ".join((request.name or text).split())[:LONGEST_NAME],
            text=text,
            schedule=schedule,
            session=request.session,
            model=request.model,
            agent_id=agent_id,
            creator=creator,
            to=None if request.quiet else to,
        )

    async def _unlisted(self) -> set[str]:
        """The one-off jobs that were delivered late, and are kept only in case the clock was wrong."""
        now, jobs = self._clock(), (await self._store.jobs()).values()
        past = [job for job in jobs if job.schedule.first <= now and not job.schedule.repeats]
        latest_runs = await asyncio.gather(*(LatestRun.of(self._log, job.id) for job in past))
        return {job.id for job, latest in zip(past, latest_runs, strict=True) if latest.is_delivered(job)}

    async def _visible(self, to: Creator) -> Sequence[Job]:
        unlisted, jobs = await self._unlisted(), (await self._store.jobs()).values()
        return [job for job in jobs if job.id not in unlisted and _is_visible(job, to)]

    async def _find(self, request: JobActionRequest) -> Job:
        """Finds a visible job by its id, or else by its name."""
        jobs = await self._visible(request.by)
        found = [job for job in jobs if job.id == request.job] or [
            job for job in jobs if job.name == request.job
        ]
        if len(found) > 1:
            raise ClawbusError(
                tr("Several jobs have that name. Give an id: {ids}.", ids=", ".join(j.id for j in found[:20]))
            )
        if not found and request.job in map(heartbeat.job_id, self._config.current.agents.all):
            raise ClawbusError(
                tr("A heartbeat follows HEARTBEAT.md and `heartbeat` in the config. Change those.")
            )
        if not found:
            raise ClawbusError(
                tr("There is no job {job!r}. List the jobs to see their ids.", job=request.job[:80])
            )
        return found[0]

    async def _status(self, job: Job) -> JobStatus:
        latest, local = await LatestRun.of(self._log, job.id), calendar.zone(job.schedule.zone)
        due = self._timetable.next_run(job, latest, self._clock())
        return JobStatus(
            id=job.id,
            name=job.name,
            kind=job.session or "reminder",
            message=job.text[:SHOWN_TEXT],
            schedule=calendar.describe(job.schedule),
            every_seconds=job.schedule.every_seconds,
            cron=job.schedule.cron,
            once_at=None if job.schedule.repeats else job.schedule.first.astimezone(local),
            tz=job.schedule.zone,
            agent_id=job.agent_id,
            audience=str(chats.audience_of(self._config.current, job)),
            to=_chat_label(job.to),
            next_run_at=due and due.astimezone(local),
            paused=chats.why_paused(self._config.current, job),
            last_run=await self._last_run(latest, job.to, local),
        )

    async def _heartbeat_status(self, agent: Agent) -> JobStatus:
        config = self._config.current
        latest = await LatestRun.of(self._log, heartbeat.job_id(agent))
        to, every = run_specs.heartbeat_chat(config, agent), heartbeat.settings_of(config, agent).every
        due = self._timetable.next_beat(config, agent, latest, self._clock())
        return JobStatus(
            id=latest.job,
            name="HEARTBEAT.md",
            kind="heartbeat",
            message="",
            schedule=calendar.describe_interval(every),
            every_seconds=every,
            tz=str(config.timezone),
            agent_id=agent.id,
            audience=str(chats.readers_of(config, to) if to else OWNER),
            to=_chat_label(to),
            next_run_at=due.astimezone(config.timezone),
            last_run=await self._last_run(latest, to, config.timezone),
        )

    async def _last_run(self, latest: LatestRun, to: Address | None, local: tzinfo) -> LastRun | None:
        run, ended, result = latest.run, latest.ended, None
        if run is None:
            return None
        if ended and ended.reply_seq and to and to.channel == "cli":
            async with aclosing(self._log.read(subjects.outbound(to), after=ended.reply_seq - 1)) as records:
                record = await anext(records, None)
            if record and record.seq == ended.reply_seq and isinstance(record.event, ReplyReady):
                result = record.event.text[:LONGEST_JOB_TEXT]
        return LastRun(
            at=run.at.astimezone(local),
            status=ended.outcome if ended else "running",
            late=calendar.is_late(run),
            reason=ended.reason if ended else None,
            result=result,
        )


def _is_visible(job: Job, to: Creator) -> bool:
    """Whether a caller may see a job.

    `clawbus cron` sees every job, and an agent its own for the audience that it is talking with.
    """
    return to.agent_id is None or (job.creator.audience, job.agent_id) == (to.audience, to.agent_id)


def _asked_for(request: AddJobRequest) -> str:
    """Spells a request for its fingerprint. Stored jobs are compared by that, so the spelling must not change."""
    creator = request.creator
    bare = creator.model_copy(update={"sender": creator.sender and creator.sender.partition(":")[2]})
    return request.model_copy(update={"creator": bare}).model_dump_json(
        exclude={"origin": True, "to": {"group"}}
    )


def _check_frequency(config: Config, job: Job, origin: Origin) -> None:
    gap, least = calendar.shortest_gap(job.schedule), config.cron.guests.min_interval
    # A reminder calls no model, so what such a turn adds can add nothing in its turn.
    if origin.trigger and (job.session or gap):
        raise ClawbusError(tr("A turn that no person started can add only reminders that fire once."))
    if job.creator.audience != OWNER and gap and gap < timedelta(seconds=least):
        raise ClawbusError(
            tr(
                "Jobs here can run at most every {interval} (cron.guests.minInterval).",
                interval=calendar.duration(least),
            )
        )


def _check_job_limit(config: Config, job: Job, jobs: Jobs, unlisted: set[str]) -> None:
    audience, limits = job.creator.audience, config.cron
    if audience == OWNER:
        most, key = limits.max_jobs, "cron.maxJobs"
    else:
        most, key = limits.guests.max_jobs, "cron.guests.maxJobs"
    if sum(other.creator.audience == audience for other in jobs.values() if other.id not in unlisted) >= most:
        raise ClawbusError(
            tr("There can be at most {most} jobs here ({key}). Remove one first.", most=most, key=key)
        )


def _chat_label(chat: Address | None) -> str | None:
    if chat is None or chat.channel == "cli":
        return f"session {chat.chat}" if chat else None
    return f"{chat.channel}:{chat.chat}" + (f":topic:{chat.thread}" if chat.thread else "")
