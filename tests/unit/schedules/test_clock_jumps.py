"""When a clock that has jumped is believed, and when jobs are due after it."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.events.schedules import RunStarted
from clawbus_common.runtime.clocks import JumpWatch
from clawbus_router.schedules import calendar
from tests.unit.schedules.times import utc


def believed(offsets, **options):
    """What a watch says each second of a clock that is off by these many seconds."""
    ticks, start = 0, utc("2030-01-01T00:00")
    watch, answers = JumpWatch(3, monotonic=lambda: ticks, **options), ""
    for ticks, offset in enumerate(offsets):
        answers += "y" if watch.believes(start + timedelta(seconds=ticks + offset)) else "n"
    return answers


@pytest.mark.parametrize("jump", [3600, -3600])
def test_a_jump_is_believed_once_it_has_lasted_and_a_return_at_once(jump):
    assert believed([0, jump, jump, 0, 0]) == "ynnyy"
    assert believed([0, jump, jump, jump, jump, jump, 0]) == "ynnnyy" + ("y" if jump > 0 else "n")
    assert believed([0, jump, jump, 2 * jump, 2 * jump, 2 * jump, 2 * jump]) == "ynnnnny"
    assert believed([0, 2, -2, 30]) == "yyyy"
    assert believed([jump] * 5, doubts_at_first=True) == "nnnyy"


@given(st.sampled_from([(f"{n}s", None) for n in (5, 86400)] + [(None, "0 8 * * *")]), st.integers(4, 10**5))
def test_after_any_correction_a_repeating_job_is_due_as_if_nothing_had_happened(written, hours):
    now = utc("2030-01-01T12:00:01")
    schedule, wrong = calendar.parse(None, *written, "UTC", now), now + timedelta(hours=hours)
    run = RunStarted(job="a", due=schedule.first, at=wrong, next_due=calendar.next_repeat(schedule, wrong))
    assert calendar.after_setback(schedule, run, now) == schedule.first
