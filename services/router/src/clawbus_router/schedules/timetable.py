"""When each job and heartbeat is due next, also after the clock has been set back.

The log holds each due time as the clock had it then. If the log's latest word on a job lies in the future, that
clock was ahead of this one, and the job is counted on from when this was noticed. Nothing of that is stored, so a
router whose own clock is wrong cannot spoil the times of the others.
"""

from datetime import datetime, timedelta

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.events.schedules import Job
from clawbus_router.schedules import calendar, heartbeat
from clawbus_router.schedules.job_store import LatestRun

SKEW = timedelta(seconds=5)
"""How far the clocks of two routers may differ."""


class Timetable:
    """Works out due times from the log, and from what this process has seen of the clock and the checklists."""

    def __init__(self) -> None:
        self._noticed: dict[str, tuple[datetime, datetime]] = {}
        """By job: a stored time that lies in the future, and when that was first seen."""
        self._tasks_since: dict[str, datetime] = {}
        """By agent: when its HEARTBEAT.md was first seen to list a task."""
        self._had_none: set[str] = set()

    def next_run(self, job: Job, latest: LatestRun, now: datetime) -> datetime | None:
        """Returns when a job is due next, or `None` if it is over."""
        run, schedule = latest.run, job.schedule
        if noticed := self._set_back_to(job.id, run.at if run else schedule.made, now):
            return calendar.after_setback(schedule, run, noticed)
        return run.next_due if run else schedule.first

    def note_checklists(self, config: Config, with_tasks: list[Agent], now: datetime) -> None:
        """Records which agents' HEARTBEAT.md lists a task now."""
        self._tasks_since = {agent.id: min(self._tasks_since.get(agent.id, now), now) for agent in with_tasks}
        self._had_none |= {agent.id for agent in config.agents.all} - self._tasks_since.keys()

    def next_beat(self, config: Config, agent: Agent, latest: LatestRun, now: datetime) -> datetime:
        """Returns when a heartbeat is due: one interval after the last, or after a task was written down.

        A restart does not put it off.
        """
        settings = heartbeat.settings_of(config, agent)
        counted_from = self._tasks_since.get(agent.id, now)
        if run := latest.run:
            last = self._set_back_to(run.job, run.at, now) or run.at
            counted_from = max(last, counted_from) if agent.id in self._had_none else last
        due = max(counted_from + timedelta(seconds=settings.every), now)
        return heartbeat.first_active_time(config, settings.active_hours, due)

    def _set_back_to(self, job_id: str, stored: datetime | None, now: datetime) -> datetime | None:
        """When the clock was first seen to be behind this stored time, if it is."""
        known, noticed = self._noticed.pop(job_id, (None, now))
        if stored is None or stored <= now + SKEW:
            return None
        noticed = min(noticed, now) if known == stored else now
        self._noticed[job_id] = stored, noticed
        return noticed
