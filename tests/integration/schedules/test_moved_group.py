from tests.integration.schedules.test_jobs import use_cron

MOVED = "Bad Request: group chat was upgraded to a supergroup chat"


async def test_a_groups_reminders_and_rules_follow_it_when_a_send_finds_it_moved(channel, bot, clock):
    old, new = channel.group, channel.group - 1_000_000
    channel.configure(groups={str(old): {"requireMention": False}})
    await use_cron(channel, old, sender=43, action="add", every="1h", message="喝水")
    bot.meet(new)
    refusals = bot.fail("sendMessage", 400, MOVED, chat=old, times=None, migrate_to_chat_id=new)

    await clock.advance(hours=1)
    await clock.advance(hours=1)

    assert [text.split()[0] for text in await bot.texts(new, 2)] == ["喝水", "喝水"]
    assert len(refusals.calls) == 1
    assert "喝水" in await use_cron(channel, new, sender=43, action="list")
