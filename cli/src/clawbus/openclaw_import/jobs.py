"""Turns OpenClaw's cron jobs into ours."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from clawbus.openclaw_import.left_out import LeftOut
from clawbus.openclaw_import.settings import agent_id_for
from clawbus.openclaw_import.shapes import Tree, at, listed
from clawbus.openclaw_import.source import OpenClawHome
from clawbus_common.bus.log import Log
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import CHAT
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin
from clawbus_common.events.schedules import Creator, Job, JobAdded, JobRemoved, Schedule
from clawbus_common.text.i18n import tr
from clawbus_router.public import (
    LONGEST_JOB_NAME,
    chat_for,
    next_after,
    next_turn_in,
    parse_schedule,
    why_paused,
)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


async def import_jobs(
    source: OpenClawHome,
    store: str | None,
    config: Config,
    log: Log | None,
    with_new_paths: Callable[[str], str],
) -> tuple[list[Job], list[LeftOut]]:
    """Adds OpenClaw's jobs to the log. Returns those that the home has now, and those that were left out.

    Without a log, it only counts. A job that came before is not added again, even if it was removed since.
    """
    report, known, left_out = source.report, set(), []
    present: dict[str, Job] = {}
    if log:
        async for record in log.read(subjects.JOBS):
            match record.event:
                case JobAdded(job=added_job):
                    known.add(added_job.id)
                    present[added_job.id] = added_job
                case JobRemoved(job=job_id):
                    known.add(job_id)
                    present.pop(job_id, None)
    imported = []
    for stored in _stored(source, store):
        name = " ".join(str(stored.get("name") or stored.get("id")).split())[:LONGEST_JOB_NAME]
        job_id = subjects.token(f"openclaw {stored.get('id') or stored.get('jobId') or stored}")[:8]
        if stored.get("declarationKey"):
            report.unsupported.append(tr("OpenClaw's own job {name!r}.", name=name))
            continue
        if job_id in known:
            imported += [present.pop(job_id)] if job_id in present else []
            continue
        known.add(job_id)
        try:
            job = _job(source, config, stored, job_id, name)
        except (ClawbusError, ValueError, TypeError, OverflowError) as error:
            left_out.append(LeftOut(name, str(error).rstrip(".。"), stored))
            continue
        job = job.model_copy(update={"text": with_new_paths(job.text)})
        if stored.get("enabled") is False:
            left_out.append(LeftOut(name, tr("it is switched off"), stored, job))
            continue
        if reason := why_paused(config, job):
            report.problems.append(tr("The job {name!r} is paused: {reason}", name=name, reason=reason))
        if job.to and job.to.channel == "telegram" and not config.channels.account_of(job.to):
            report.problems.append(
                tr(
                    "The job {name!r} needs the bot {account}, which is not switched on.",
                    name=name,
                    account=job.to.account,
                )
            )
        if log:
            key = job.creator.session_key
            added = JobAdded(job=job, borrowed=(subjects.session(key),) if key else ())
            await log.append(
                subjects.JOBS, added, Origin(cause=f"import:{job.id}", audience=job.creator.audience)
            )
        report.jobs += 1
        imported.append(job)
    return imported, left_out


def _stored(source: OpenClawHome, store: str | None) -> list[Tree]:
    found: list[Any] = []
    for row in source.rows(source.database, "cron_jobs"):
        job = source.parse(
            row.get("job_json"),
            tr("The job {name!r} in cron_jobs", name=row.get("name") or row.get("job_id")),
        )
        if isinstance(job, dict):
            own = {"id": row.get("job_id"), "declarationKey": row.get("declaration_key")}
            found.append(own | job | ({"enabled": False} if row.get("enabled") == 0 else {}))
    file = (source.locate(store) if store else None) or source.root / "cron/jobs.json"
    data = source.json(file)
    for number, job in enumerate(listed(at(data).get("jobs", data)), 1):
        if isinstance(job, dict):
            found.append(job)
        else:
            source.report.problems.append(
                tr("Job {number} in {file} is damaged, and was left out.", number=number, file=file)
            )
    return found


def _job(source: OpenClawHome, config: Config, stored: Tree, job_id: str, name: str) -> Job:
    payload = at(stored, "payload")
    text = payload.get("message") or payload.get("text")
    if not isinstance(text, str) or not text.strip():
        raise ValueError(tr("it holds no message (its kind is {kind})", kind=payload.get("kind")))
    if stored.get("trigger"):
        raise ValueError(tr("it runs only when a script says so, which Clawbus cannot do"))
    schedule = _schedule(stored, datetime.now(UTC))
    agent_id = agent_id_for(stored.get("agentId") or config.agents.default.id)
    in_main = stored.get("sessionTarget", "main" if "text" in payload else "isolated") == "main"
    to = _chat(source, config, stored, agent_id, name, in_main)
    return Job(
        id=job_id,
        fingerprint=subjects.token(f"import {job_id}"),
        name=name,
        text=text.strip(),
        schedule=schedule,
        session="main" if in_main else "isolated",
        model=payload.get("model") or None,
        agent_id=agent_id,
        creator=_creator(config, stored, to, agent_id),
        to=to,
    )


def _schedule(stored: Tree, now: datetime) -> Schedule:
    written = at(stored, "schedule")
    # OpenClaw reads an expression without a zone in its host's, and a time without an offset in UTC.
    zone = str(written.get("tz") or "local")
    if expression := written.get("expr") or written.get("cron"):
        return parse_schedule(None, None, str(expression), zone, now)
    if written.get("everyMs"):
        every = parse_schedule(None, f"{int(written['everyMs'])}ms", None, zone, now)
        anchor = written.get("anchorMs", stored.get("createdAtMs"))
        start = every if anchor is None else every.model_copy(update={"first": _moment(anchor)})
        return every.model_copy(update={"first": next_after(start, now)})
    if moment := written.get("at") or written.get("atMs"):
        text = _moment(moment).isoformat() if str(moment).isdecimal() else str(moment)
        once = parse_schedule(text, None, None, str(written.get("tz") or "UTC"), now)
        return once.model_copy(update={"zone": zone})
    raise ValueError(tr("Clawbus has no schedule of the kind {kind}", kind=written.get("kind")))


def _moment(milliseconds: Any) -> datetime:
    return EPOCH + timedelta(milliseconds=int(milliseconds))


def _chat(
    source: OpenClawHome, config: Config, stored: Tree, agent_id: str, name: str, in_main: bool
) -> Address | None:
    payload = at(stored, "payload")
    delivery = at(stored, "delivery") or payload | (
        {"mode": "none"} if payload.get("deliver") is False else {}
    )
    # In the main session, the answer went to the user whatever `delivery` said.
    if delivery.get("mode") == "none" and not in_main:
        return None
    to = str(delivery.get("to") or "").replace("group:", "")
    if to and delivery.get("threadId") and ":topic:" not in to:
        to += f":topic:{delivery['threadId']}"
    account = str(delivery.get("accountId") or "")
    bots = {each.lower(): each for each in config.channels.telegram.accounts}
    is_ours = delivery.get("channel") in (None, "last", "telegram") and delivery.get("mode") != "webhook"
    if not is_ours or (to and not CHAT.fullmatch(to)):
        source.report.problems.append(
            tr("The job {name!r} cannot deliver where it did, so it reports to the owner.", name=name)
        )
        to = ""
    return chat_for(config, agent_id, to or None, bots.get(account.lower()))


def _creator(config: Config, stored: Tree, to: Address | None, agent_id: str) -> Creator:
    """Says who counts as a job's creator.

    A job that was asked for in a guest's chat or a group must not run with the owner's memory.
    """
    asked_in = str(stored.get("sessionKey") or at(stored, "owner").get("sessionKey") or "").split(":")
    place = next_turn_in(config, to) if to and to.chat in asked_in else None
    if not (to and place) or place.audience == OWNER:
        return Creator(audience=OWNER)
    owners = config.owners_chat(agent_id)
    person = owners if owners and place.audience.kind == "group" else to
    sender = f"{person.channel}:{person.chat}"
    return Creator(audience=place.audience, sender=sender, agent_id=agent_id, session_key=place.session_key)
