"""Which agents have a heartbeat, and when it may beat."""

from datetime import datetime, time, timedelta

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.agents import Agent
from clawbus_common.config.sections.base import overlaid
from clawbus_common.config.sections.schedules import ActiveHours, Heartbeat
from clawbus_common.home.files import FileRefused, Folders
from clawbus_common.home.paths import Home
from clawbus_router.schedules import calendar, checklist


def settings_of(config: Config, agent: Agent) -> Heartbeat:
    """Returns an agent's heartbeat settings, laid over the defaults."""
    return overlaid(config.agents.defaults.heartbeat, agent.heartbeat or Heartbeat())


def agents_with_tasks(config: Config, home: Home) -> tuple[list[Agent], dict[str, FileRefused]]:
    """The agents whose heartbeat is on and has a task, and by id those whose HEARTBEAT.md cannot be read."""
    only = config.agents.defaults.heartbeat.agent_id
    chosen = [agent for agent in config.agents.all if agent.heartbeat]
    with_tasks, unreadable = [], {}
    for agent in chosen or [agent for agent in config.agents.all if only in (None, agent.id)]:
        if settings_of(config, agent).every:
            try:
                if checklist.lists_a_task(checklist.read(Folders(config.workspace(home, agent)))):
                    with_tasks.append(agent)
            except FileRefused as error:
                unreadable[agent.id] = error
    return with_tasks, unreadable


def first_active_time(config: Config, hours: ActiveHours, moment: datetime) -> datetime:
    """Returns this moment if it is within the active hours, or else their next start."""
    local = moment.astimezone(config.timezone if hours.timezone == "user" else calendar.zone(hours.timezone))
    clock = f"{local:%H:%M}"
    if hours.start <= clock < hours.end if hours.start < hours.end else not hours.end <= clock < hours.start:
        return moment
    opening = time.fromisoformat(hours.start.replace("24:", "00:"))
    start = datetime.combine(local.date(), opening, local.tzinfo)
    return start if start > local else start + timedelta(days=1)


def job_id(agent: Agent) -> str:
    """Returns the id under which an agent's heartbeat is listed, and its runs are stored."""
    return f"heartbeat-{agent.id}"
