from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.errors import ClawbusError
from clawbus_router.schedules import calendar
from tests.unit.schedules.times import utc

NOW = utc("2030-01-01T12:00")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "every day"}, "wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 8 * * *", "zone": "Mars/Olympus"}, "not a time zone"),
        ({"cron": "0 8 * * *", "zone": "../../etc"}, "not a time zone"),
        ({"at": "2030-01-01T19:59"}, "in the past: it is now 2030-01-01 20:00:00 in Asia/Shanghai"),
        ({"at": "tomorrow"}, "is no time"),
        ({"at": "9999-12-31T23:59Z"}, "is no time"),
        ({"every": "0s"}, "is no interval"),
        ({"every": "-5m"}, "is no interval"),
        ({"every": "5"}, "is no interval"),
        ({"every": f"{'9' * 400}d"}, "is no interval"),
        ({"every": "5m", "at": "5m"}, "exactly one"),
        ({}, "exactly one"),
    ],
)
def test_a_wrong_schedule_is_refused_with_the_cause(fields, cause):
    with pytest.raises(ClawbusError, match=cause):
        calendar.parse(*map(fields.get, ("at", "every", "cron")), fields.get("zone", "Asia/Shanghai"), NOW)


@pytest.mark.parametrize("at", ["2030-01-01T21:00", "2030-01-01 21:00", "2030-01-01T13:00:00Z", "1h", "+60m"])
def test_a_time_without_an_offset_is_in_the_jobs_zone(at):
    assert calendar.parse(at, None, None, "Asia/Shanghai", NOW).first == utc("2030-01-01T13:00")


@given(
    st.integers(0, 23),
    st.integers(0, 59),
    st.sampled_from(["America/New_York", "Europe/London", "Australia/Lord_Howe", "Asia/Shanghai"]),
    st.sampled_from(["2030-03-07", "2030-03-28", "2030-04-04", "2030-10-03", "2030-10-24", "2030-10-31"]),
    st.sampled_from(["", "0 "]),
    st.integers(0, 7200),
)
def test_a_daily_job_fires_once_a_day_however_late_each_run_is(hour, minute, zone, start, seconds, delay):
    schedule = calendar.parse(None, None, f"{seconds}{minute} {hour} * * *", zone, utc(start))
    times = [schedule.first]
    for _ in range(6):
        times.append(calendar.next_after(schedule, times[-1] + timedelta(seconds=delay)))
    days = [time.astimezone(calendar.zone(zone)).date() for time in times]
    assert days == [days[0] + timedelta(days=n) for n in range(7)]


@given(st.integers(1, 10**6), st.integers(0, 10**8))
def test_an_interval_keeps_its_rhythm(seconds, later):
    schedule, now = calendar.parse(None, f"{seconds}s", None, "UTC", NOW), NOW + timedelta(seconds=later)
    following = calendar.next_after(schedule, now)
    assert 0 < (following - now).total_seconds() <= seconds
    assert (following - NOW).total_seconds() % seconds == 0


@pytest.mark.parametrize("text", ["90m", "+1.5h", "1h30m", "in 1 hour 30 minutes", "5400000ms", "90分钟后"])
def test_a_delay_is_read_as_people_write_it(text):
    assert calendar.parse(text, None, None, "UTC", NOW).first == NOW + timedelta(minutes=90)


def test_a_question_mark_means_any_day():
    assert calendar.parse(None, None, "0 0 8 ? * MON", "UTC", NOW).first == utc("2030-01-07T08:00")


@pytest.mark.parametrize(
    ("every", "cron", "gap"),
    [("36500d", None, timedelta(days=36500)), (None, "0 8,10 * * *", timedelta(hours=2))],
)
def test_the_shortest_gap_is_found_even_for_an_interval_of_a_century(every, cron, gap):
    assert calendar.shortest_gap(calendar.parse(None, every, cron, "UTC", NOW)) == gap
