"""`message` to one topic of a group."""

from tests.fakes.provider import call


async def test_a_target_may_name_a_topic(channel, bot):
    channel.configure(groups={str(channel.group): {}})
    bot.say(channel.group, "not for the bot", sender=42, topic=7)
    await bot.confirmed()
    calls = [call("message", target=f"{channel.group}:topic:{topic}", message="news") for topic in ("7", "x")]
    channel.provider.play(*calls, "done")
    bot.say(42, "tell the group")
    await bot.texts(42, 1)
    assert await bot.texts(channel.group, 1) == ["news"]
    assert bot.sent_to(channel.group)[0].thread == 7
    assert "named by its number" in channel.provider.requests[-1].results[-1]
