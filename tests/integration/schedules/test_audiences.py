"""A scheduled turn has what its readers may see, and only the owner chooses its model."""

import pytest

from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events import subjects
from clawbus_common.events.schedules import JobAdded
from clawbus_router.schedules.chats import readers_of
from tests.fakes.provider import call
from tests.integration.schedules.clockwork import ORIGIN
from tests.integration.schedules.test_jobs import in_groups, use_cron

SECRET = "the safe opens with 7391"


@pytest.fixture
def secret(channel):
    in_groups(channel)
    channel.bot.meet(42)
    channel.bot.meet(43)
    memory = channel.clawbus.workspace / "MEMORY.md"
    memory.write_text(SECRET)
    yield
    memory.unlink()


def assert_has_nothing_of_the_owners(request):
    assert SECRET not in request
    assert "exec" not in request.tools


@pytest.mark.parametrize("session", ["isolated", "main"])
@pytest.mark.parametrize("reader", ["group", "guest"])
async def test_the_owners_job_for_others_has_their_audience(channel, clock, secret, session, reader):
    chat = channel.group if reader == "group" else 43
    channel.bot.say(chat, "what we said before", sender=43)
    await channel.bot.texts(chat, 1)
    job = await clock.add("report", at="1h", session=session, to=channel.address(chat), model="fake/spare")
    assert "none of the owner's" in job.summary()
    channel.provider.play(call("read", path=str(channel.clawbus.workspace / "MEMORY.md")), "the report")
    await clock.advance(hours=1)
    request = channel.provider.requests[-1]
    assert_has_nothing_of_the_owners(request)
    assert request.model == "spare"
    assert session == "isolated" or "what we said before" in request
    assert channel.bot.sent_to(chat)[-1].text == "the report"


async def test_a_job_asked_for_in_private_leaves_that_conversation_behind(channel, clock, secret):
    await channel.exchange(42, "a private remark")
    add = {"action": "add", "at": "2060-01-05T09:00", "session": "main"}
    await use_cron(channel, 42, **add, message="greet them", to="43")
    channel.provider.play("hello")
    await clock.advance(hours=1)
    assert_has_nothing_of_the_owners(channel.provider.requests[-1])
    assert "greet them" in channel.provider.requests[-1]
    assert "a private remark" not in channel.provider.requests[-1]
    assert await channel.bot.texts(43, 1) == ["hello"]
    await channel.exchange(42, "and now?")
    assert "a private remark" in channel.provider.requests[-1].said


async def test_a_job_for_the_owner_keeps_the_owners_memory(channel, clock, secret):
    await clock.add("report", at="1h", session="isolated", to=channel.address(42))
    await clock.advance(hours=1)
    assert SECRET in channel.provider.requests[-1]


async def test_a_heartbeat_for_a_group_has_its_checklist_and_the_groups_audience(channel, clock, secret):
    heartbeat = {"to": f"telegram:{channel.group}"}
    in_groups(channel, agents={"defaults": {"heartbeat": heartbeat}})
    channel.bot.meet(channel.group)
    checklist = channel.clawbus.workspace / "HEARTBEAT.md"
    checklist.write_text("- look at the weather")
    channel.provider.play("Rain at noon.")
    await clock.advance(seconds=0)
    await clock.advance(minutes=30)
    checklist.unlink()
    assert_has_nothing_of_the_owners(channel.provider.requests[-1])
    assert "look at the weather" in channel.provider.requests[-1]
    assert await channel.bot.texts(channel.group, 1) == ["Rain at noon."]


@pytest.mark.parametrize(("chat", "kind"), [("-100123", "group"), ("43", "person"), ("42", "owner")])
async def test_a_chat_keeps_its_readers_while_its_bot_is_off(channel, clock, chat, kind):
    address = telegram_address("switched-off", chat)
    assert readers_of(clock.service.config.current, address).kind == kind


async def test_a_guest_cannot_choose_a_jobs_model(channel, clock):
    in_groups(channel)
    add = {"action": "add", "every": "1h", "session": "isolated", "message": "think", "model": "fake/spare"}
    nested = {
        "schedule": {"kind": "every", "everyMs": 3_600_000},
        "payload": {"kind": "agentTurn", "message": "think", "model": "no/such"},
    }
    assert "Only the owner" in await use_cron(channel, 43, **add)
    assert "Only the owner" in await use_cron(channel, channel.group, sender=43, **add)
    assert "Only the owner" in await use_cron(channel, 43, action="add", job=nested)
    assert await clock.listed() == ()
    assert "Scheduled" in await use_cron(channel, 42, **add)


async def test_a_guests_stored_job_runs_without_the_model_that_it_names(channel, clock):
    await use_cron(channel, 43, action="add", at="2060-01-05T09:00", session="isolated", message="think")
    (job,) = (await clock.store.jobs()).values()
    stored = JobAdded(job=job.model_copy(update={"model": "fake/spare"}))
    await clock.log.append(subjects.JOBS, stored, ORIGIN)
    await clock.advance(hours=1)
    assert "is due" in channel.provider.requests[-1]
    assert channel.provider.requests[-1].model == "main"
