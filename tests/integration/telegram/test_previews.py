import asyncio

from tests.fakes.provider import API_KEY, Reply


def unfinished(channel, text):
    """The model writes this, and ends its answer only when the returned event is set."""
    finish = asyncio.Event()
    channel.provider.play(Reply(text, ends_after=finish))
    return finish


def calls(bot, method):
    return [call for call in bot.calls if call.method == method]


async def test_a_slow_answer_shows_typing_and_a_draft_and_then_stands_once(channel, bot):
    finish = unfinished(channel, f"**杭州** is sunny, and the key is {API_KEY[:-2]}")
    bot.say(42, "weather?")

    await bot.until(lambda: bot.drafts and calls(bot, "sendChatAction"))
    assert bot.drafts[-1].text == "杭州 is sunny, and the key is"
    assert bot.messages == {}
    finish.set()

    await channel.exchange(42, "thanks")
    assert [sent.text[:11] for sent in bot.messages.values()] == ["杭州 is sunny", "echo: thank"]


async def test_in_a_group_the_preview_is_a_silent_message_in_the_topic_that_goes_away(channel, bot):
    finish = unfinished(channel, "It is sunny.")
    bot.say(channel.group, f"@{bot.username} weather?", sender=42, topic=31)

    await bot.until(lambda: bot.statuses(channel.group))
    assert [(sent.text, sent.thread) for sent in bot.messages.values()] == [("It is sunny.", 31)]
    assert {call.params["message_thread_id"] for call in calls(bot, "sendChatAction")} == {"31"}
    finish.set()

    await bot.until(lambda: bot.sent and not bot.statuses(channel.group))
    assert [(sent.text, sent.silent) for sent in bot.messages.values()] == [("It is sunny.", False)]


async def test_with_streaming_off_a_slow_answer_shows_only_typing(channel, bot):
    channel.configure(streaming="off")
    await channel.exchange(43, "are you up?")

    async def slowly(request):
        await bot.until(lambda: any(call.chat == 42 for call in calls(bot, "sendChatAction")))
        return "done"

    channel.provider.script = slowly
    bot.say(42, "go")

    assert await bot.texts(42, 1) == ["done"]
    assert not channel.provider.requests[-1].body.get("stream")


async def test_a_rate_limit_stops_typing_and_drafts_too_and_then_the_reply_arrives_once(channel, bot):
    finish = unfinished(channel, "It is sunny.")
    limit = bot.fail("sendMessage", 429, "Too Many Requests: retry after 6", chat=42, retry_after=6)
    await channel.reply(42, "earlier")
    await bot.caught(limit)
    bot.say(42, "weather?")

    await bot.until(lambda: bot.drafts)
    finish.set()

    assert await bot.texts(42, 2) == ["earlier", "It is sunny."]
    # A lower bound, which a slow machine cannot break.
    assert all(call.time >= limit.calls[0].time + 6 for call in [c for c in bot.calls if c.chat == 42][1:])


async def test_the_menu_is_registered_once_in_two_languages(channel, bot):
    await channel.exchange(42, "one")
    await channel.exchange(42, "two")

    assert (bot.menus[""]["new"], bot.menus["zh"]["new"]) == ("Start afresh", "开始新对话")
    assert len(calls(bot, "setMyCommands")) == 2
