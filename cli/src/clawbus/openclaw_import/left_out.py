"""Keeps the jobs that an import leaves out in a file, from which their owner can add them again."""

import json
import shlex
from dataclasses import dataclass
from textwrap import indent

from clawbus.openclaw_import.report import ImportReport
from clawbus.openclaw_import.shapes import Tree
from clawbus_common.events.base import OWNER
from clawbus_common.events.schedules import Job
from clawbus_common.home import durable
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

FILE = "imported/jobs-left-out.md"


@dataclass(frozen=True)
class LeftOut:
    """A job that was not imported, and why."""

    name: str
    reason: str
    stored: Tree
    job: Job | None = None
    """What it would be here, if it can run here."""


def keep(jobs: list[LeftOut], home: Home, report: ImportReport) -> None:
    """Reports the jobs, and writes them to `imported/jobs-left-out.md`."""
    if not jobs:
        return
    file = home.root / FILE
    report.problems += (
        tr("Left out the job {name!r}: {reason}.", name=each.name, reason=each.reason) for each in jobs
    )
    report.problems.append(tr("{file} keeps the text of the jobs that were left out.", file=file))
    if report.dry_run:
        return
    file.parent.mkdir(mode=0o700, exist_ok=True)
    text = "\n".join(map(_section, jobs))
    # Half a surrogate pair, which JSON allows, cannot be saved as it is.
    durable.write(file, text.encode(errors="backslashreplace").decode())


def _section(each: LeftOut) -> str:
    parts = [f"## {each.name}", tr("Left out: {reason}.", reason=each.reason)]
    # The command makes the owner's job, and a guest's must not run with the owner's memory.
    if each.job and each.job.creator.audience == OWNER:
        parts += [tr("To switch it on:"), f"````sh\n{_command(each.job)}\n````"]
    parts += [
        tr("As OpenClaw had it:"),
        indent(json.dumps(each.stored, ensure_ascii=False, indent=2), "    "),
    ]
    return "\n\n".join(parts) + "\n"


def _command(job: Job) -> str:
    schedule, to = job.schedule, job.to
    in_telegram = to if to and to.channel == "telegram" else None
    options = {
        "name": job.name,
        "cron": schedule.cron,
        "every": schedule.every_seconds and f"{schedule.every_seconds:.0f}s",
        "at": not (schedule.cron or schedule.every_seconds) and schedule.first.isoformat(),
        "tz": schedule.zone,
        "session": job.session,
        "agent": job.agent_id,
        "model": job.model,
        "to": in_telegram
        and f"telegram:{in_telegram.chat}" + (f":topic:{in_telegram.thread}" if in_telegram.thread else ""),
        "account": in_telegram and in_telegram.account,
        "message": job.text,
    }
    return shlex.join(["clawbus", "cron", "add", *(f"--{name}={v}" for name, v in options.items() if v)])
