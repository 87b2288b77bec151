import itertools

import pytest

from tests.fakes.provider import call

NUMBERS = itertools.count(1)


@pytest.fixture
def beat(channel):
    """Gives a new default agent this checklist and this heartbeat."""
    agent = f"beating{next(NUMBERS)}"

    def set_up(checklist, **heartbeat):
        workspace = channel.clawbus.home.root / f"workspace-{agent}"
        workspace.mkdir(exist_ok=True)
        (workspace / "HEARTBEAT.md").write_text(checklist)
        (workspace / "USER.md").write_text("about the user")
        (workspace / "MEMORY.md").write_text("what is remembered")
        agents = {"list": [{"id": "main"}, {"id": agent, "default": True, "heartbeat": heartbeat}]}
        channel.configure(config={"agents": agents, "models": {"tiers": {"low": "fake/spare"}}})
        channel.bot.meet(42)
        return f"heartbeat-{agent}"

    return set_up


@pytest.mark.parametrize(
    ("checklist", "every"), [("\ufeff# Tasks\n<!-- mail -->\n- [ ]\n", "30m"), ("- mail", "0m")]
)
async def test_an_idle_day_calls_no_model(channel, clock, beat, checklist, every):
    job = beat(checklist, every=every)
    for _ in range(24 * 4):
        await clock.advance(minutes=15)
    assert channel.provider.requests == []
    assert await clock.runs(job) == []


async def test_a_check_is_cheap_has_no_history_and_is_silent_unless_there_is_news(channel, clock, beat):
    beat("- look at the backups", isolatedSession=True)
    await channel.exchange(42, "a remark about the backups")
    assert "look at the backups" not in channel.provider.requests[0]
    answers = ["HEARTBEAT_OK", "NO_REPLY", "**HEARTBEAT_OK** All is well.", "The backup failed."]
    channel.provider.play(call("read", path="USER.md"), *answers)
    await clock.advance(seconds=0)
    for _ in range(8):
        await clock.advance(minutes=15)
    checks = channel.provider.requests[1:]
    assert [len(request.messages) for request in checks] == [2, 4, 2, 2, 2]
    assert {request.model for request in checks} == {"spare"}
    marks = ("about the user", "look at the backups", "what is remembered")
    assert sorted(marks, key=checks[0].system.index) == list(marks)
    assert [sent.text for sent in channel.bot.sent_to(42)][1:] == ["The backup failed."]
    assert channel.bot.statuses(42) == []
    await channel.exchange(42, "why?")
    assert "The backup failed." in channel.provider.requests[-1].said
    assert "HEARTBEAT_OK" not in channel.provider.requests[-1]


async def test_it_beats_only_within_active_hours_and_a_restart_does_not_put_it_off(channel, clock, beat):
    job = beat("- mail", every="2h", activeHours={"start": "22:00", "end": "3:00"}, target="none")
    await clock.advance(seconds=0)
    for hour in range(24):
        if hour > 14:
            clock.restart()
        await clock.advance(hours=1)
    assert [(run.at.hour + 8) % 24 for run in await clock.runs(job)] == [22, 0, 2]
    (listed,) = await clock.listed()
    assert f"{listed.next_run_at:%H:%M%z}" == "22:00+0800"
    assert channel.bot.sent_to(42) == []
