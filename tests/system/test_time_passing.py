"""On the real clock: what other tests check on a fake one. Spans are shortened, and time is left alone."""

from datetime import UTC, datetime, timedelta

import pytest

from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Origin, Sender
from clawbus_common.events.messages import UserMessage
from clawbus_common.events.steering import TimerSet
from tests.fakes.provider import Reply
from tests.support.harness import merged, until


async def test_a_new_day_brings_a_new_budget(gateway, user):
    """The user moves across the date line, where it is always another day."""
    model = {"id": "main", "contextWindow": 128_000, "maxTokens": 1000, "cost": {"input": 0, "output": 100}}
    settings = {"models": {"providers": {"fake": {"models": [model]}}}, "budget": {"dailyUsd": 0.1}}

    def move_to(zone):
        gateway.configure(**merged(settings, {"agents": {"defaults": {"userTimezone": zone}}}))

    gateway.provider.script = lambda request: Reply("ok", usage=(10, request.body["max_tokens"]))
    move_to("Etc/GMT+12")
    await gateway.ask("yesterday's words", user=user)
    assert "budget" in (await gateway.post("more", user=user)).text
    move_to("Etc/GMT-14")
    assert await gateway.ask("today's words", user=user) == "ok"


async def test_a_daily_reset_ends_a_session_from_before_its_hour(gateway):
    now, key = datetime.now(UTC), "agent:main:openresponses-user:daily"
    earlier = UserMessage(
        id="earlier",
        session_key=key,
        agent_id="main",
        reply_to=Address(channel="cli", chat=key),
        sender=Sender(id="owner"),
        heading="yesterday",
        text="yesterday's words",
    )
    # In Shanghai, this hour is twelve hours away.
    gateway.configure(session={"reset": {"mode": "daily", "atHour": (now.hour + 20) % 24}})
    async with gateway.log() as log:
        origin = Origin(cause=earlier.id, audience=OWNER)
        await log.append(subjects.session(key), earlier, origin, time=now - timedelta(days=1))
    await gateway.ask("first", user="daily")
    await gateway.ask("second", user="daily")
    assert [request.said for request in gateway.provider.requests] == [
        ["yesterday's words"],
        ["first"],
        ["first", "second"],
    ]


@pytest.mark.damages_log
async def test_a_timer_that_was_set_by_a_clock_a_year_ahead_runs_for_its_length(clawbus):
    await clawbus.start()
    await clawbus.ask("hi", user="timed")
    then = datetime.now(UTC) + timedelta(days=365)
    timer, origin = (
        TimerSet(id="early", purpose="approval", due=then + timedelta(seconds=1)),
        Origin(cause="a", audience=OWNER),
    )
    async with clawbus.log() as log:
        await log.append(subjects.session("agent:main:openresponses-user:timed"), timer, origin, time=then)
    (fired,) = await until(lambda: clawbus.events("timer.fired"))
    assert fired.request == "early"
