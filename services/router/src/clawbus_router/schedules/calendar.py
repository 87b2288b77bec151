"""Parses schedules and works out when they are due. The time is always an argument."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

import tzlocal
from cronsim import CronSim, CronSimError

from clawbus_common.config.sections.base import zone_named
from clawbus_common.errors import ClawbusError
from clawbus_common.events.schedules import RunStarted, Schedule
from clawbus_common.text.i18n import tr

LATE = timedelta(minutes=1)
CORRECTION = timedelta(hours=3)
"""As in Debian's cron: a clock that goes back by more was wrong, and what ran by it does not count."""
LONGEST_SPAN_SECONDS = 100 * 366 * 86400
LONGEST_EXPRESSION = 500
SAMPLED_TIMES = 100
TO_THE_SECOND = "%Y-%m-%d %H:%M:%S"
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds 秒 秒钟",
        60: "m min mins minute minutes 分 分钟",
        3600: "h hr hrs hour hours 小时 个小时",
        86400: "d day days 天",
        604800: "w week weeks 周",
    }.items()
    for name in names.split()
}
AMOUNT = re.compile(rf"(\d+(?:\.\d+)?) *({'|'.join(sorted(UNITS, key=len, reverse=True))}) *")
SPAN = re.compile(rf"(?:\+|in )?(?:{AMOUNT.pattern})+后?")


def zone(name: str) -> tzinfo:
    """Returns the time zone with this name. `local` is the machine's."""
    try:
        return tzlocal.get_localzone() if name == "local" else zone_named(name)
    except ValueError as error:
        raise ClawbusError(tr("Cannot use {name!r}: {error}.", name=name[:80], error=error)) from None


def parse(at: str | None, every: str | None, cron: str | None, zone_name: str, now: datetime) -> Schedule:
    """Makes a schedule from exactly one of a time, an interval and a cron expression, as people write them."""
    local = zone(zone_name)
    if at and not (every or cron):
        first = _moment(at.strip(), local, now)
        return Schedule(first=first, zone=zone_name, made=now, is_delay=is_relative(at))
    if every and not (at or cron):
        span = _span(every)
        if span is None:
            raise ClawbusError(
                tr("{text!r} is no interval. Write one from 1s up, such as 5m, 2h or 1d.", text=every[:80])
            )
        return Schedule(first=now + span, every_seconds=span.total_seconds(), zone=zone_name, made=now)
    if cron and not (at or every):
        return _by_expression(cron, zone_name, now)
    raise ClawbusError(tr("Give exactly one of at, every and cron."))


def next_after(schedule: Schedule, time: datetime) -> datetime | None:
    """Returns the schedule's first due time after `time`, if it has one."""
    return schedule.first if time < schedule.first else next_repeat(schedule, time)


def next_repeat(schedule: Schedule, time: datetime) -> datetime | None:
    """Returns a repeating schedule's next time after `time`, even if that is before its first."""
    if schedule.every_seconds:
        step = timedelta(seconds=schedule.every_seconds)
        return schedule.first + ((time - schedule.first) // step + 1) * step
    return _next_match(schedule.cron, zone(schedule.zone), time) if schedule.cron else None


def after_setback(schedule: Schedule, run: RunStarted | None, now: datetime) -> datetime | None:
    """When a job is due, now that the clock is back before its latest run, or before it was added."""
    if following := next_repeat(schedule, now):
        has_run = run and schedule.cron and following == run.due and run.at - now < CORRECTION
        return next_repeat(schedule, following) if has_run else following
    # A run that seemed late was in truth early.
    if run and not (run.next_due or is_late(run)):
        return None
    made = schedule.made
    return now + (schedule.first - made) if made and schedule.is_delay and now < made else schedule.first


def shortest_gap(schedule: Schedule) -> timedelta | None:
    """Returns the least time between two runs, judging a cron expression by its next times."""
    if schedule.every_seconds:
        return timedelta(seconds=schedule.every_seconds)
    times = [schedule.first]
    while len(times) < SAMPLED_TIMES and (following := next_after(schedule, times[-1])):
        times.append(following)
    return min((later - earlier for earlier, later in pairwise(times)), default=None)


def is_late(run: RunStarted) -> bool:
    return run.at - run.due > LATE


def describe(schedule: Schedule) -> str:
    """Spells a schedule for a listing of jobs."""
    if schedule.every_seconds:
        return describe_interval(schedule.every_seconds)
    if schedule.cron:
        return f"cron {schedule.cron} ({schedule.zone})"
    time = f"{schedule.first.astimezone(zone(schedule.zone)):%Y-%m-%d %H:%M}"
    return tr("once at {time} ({zone})", time=time, zone=schedule.zone)


def describe_interval(seconds: float) -> str:
    return tr("every {interval}", interval=duration(seconds))


def duration(seconds: float) -> str:
    """Spells a span in the largest unit that divides it, such as `2h`."""
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds / size:g}{unit}" for unit, size in units if seconds % size == 0), f"{seconds:g}s")


def is_relative(at: str) -> bool:
    """Whether a time is written as a delay from now."""
    return _span(at) is not None


def _span(text: str) -> timedelta | None:
    """Reads a span as people and models write it, such as 20m, 1h30m, "in 2 hours" or 20分钟后."""
    if len(text) > LONGEST_EXPRESSION or not SPAN.fullmatch(text.strip()):
        return None
    seconds = sum(float(number) * UNITS[unit] for number, unit in AMOUNT.findall(text))
    return timedelta(seconds=seconds) if 1 <= seconds <= LONGEST_SPAN_SECONDS else None


def _moment(text: str, local: tzinfo, now: datetime) -> datetime:
    if span := _span(text):
        return now + span
    try:
        written = datetime.fromisoformat(text)
        moment = written.replace(tzinfo=written.tzinfo or local).astimezone(UTC)
        shown = moment.astimezone(local)
    except (ValueError, OverflowError):
        raise ClawbusError(
            tr(
                "{text!r} is no time. Write one such as 2030-01-31T09:00, or a delay such as 20m.",
                text=text[:80],
            )
        ) from None
    if moment <= now:
        raise ClawbusError(
            tr(
                "{time} is in the past: it is now {now} in {zone}.",
                time=shown.strftime(TO_THE_SECOND),
                now=now.astimezone(local).strftime(TO_THE_SECOND),
                zone=local,
            )
        )
    return moment


def _by_expression(written: str, zone_name: str, now: datetime) -> Schedule:
    fields = SHORTHANDS.get(written.strip().lower(), written).split()
    # Quartz and OpenClaw write "any day" as a question mark.
    fields = ["*" if field == "?" else field for field in fields]
    # Only five fields get cron's care on the days when the clocks change.
    expression = " ".join(fields[1:] if len(fields) == 6 and fields[0] == "0" else fields)
    try:
        if len(expression) > LONGEST_EXPRESSION:
            raise CronSimError(tr("too long"))
        first = _next_match(expression, zone(zone_name), now)
    except CronSimError as error:
        raise ClawbusError(
            tr(
                "{text!r} is no cron expression: {error}. "
                'The fields are minute, hour, day, month and weekday, as in "0 8 * * MON-FRI".',
                text=written[:80],
                error=str(error).lower(),
            )
        ) from None
    if first is None:
        raise ClawbusError(tr("The cron expression {text!r} matches no day.", text=written[:80]))
    return Schedule(first=first, cron=expression, zone=zone_name, made=now)


def _next_match(expression: str, local: tzinfo, after: datetime) -> datetime | None:
    # In an hour that comes twice, the library's first answer can lie in the earlier one.
    matches = (match.astimezone(UTC) for match in CronSim(expression, after.astimezone(local)))
    return next((match for match in matches if match > after), None)
