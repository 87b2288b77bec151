import itertools

import pytest
from aiohttp import web

from tests.fakes.provider import API_KEY, Reply
from tests.fakes.web import Site


@pytest.fixture
async def up(channel):
    """The bot is sending, and so is listening for progress."""
    await channel.exchange(43, "are you up?")


def silent(call):
    return "disable_notification" in call.params


def calls_to(bot, chat):
    return [call for call in bot.calls if call.chat == chat and call.method != "sendChatAction"]


async def shows(bot, chat, *texts):
    await bot.until(lambda: tuple(status.text for status in bot.statuses(chat)) == texts)


async def test_a_turn_without_tools_sends_only_its_answer(channel, bot):
    await channel.exchange(42, "hello")
    assert [call.method for call in calls_to(bot, 42)] == ["sendMessage"]


async def test_a_turn_shows_its_tool_as_it_starts_and_how_it_ended(channel, bot):
    async def missing(_):
        await bot.until(lambda: bot.statuses(42))
        return web.Response(status=404)

    async with Site().running() as site:
        site.pages["/"] = missing
        channel.configure(config={"tools": {"web": {"fetch": {"allowHosts": [site.host]}}}})
        channel.provider.play(Reply(calls=[("web_fetch", {"url": site.url})]), "It is gone.")
        bot.say(42, "read it")
        assert await bot.texts(42, 1) == ["It is gone."]

    assert calls_to(bot, 42)[0].params["text"] == f"… web_fetch {site.url}"
    await bot.until(lambda: "HTTP 404" in bot.statuses(42)[0].text)
    assert len(bot.statuses(42)) == 1


async def test_notes_share_one_message_that_is_edited_at_a_pace_and_ends_up_true(channel, bot, up):
    await channel.note(42, "m1", a="read a<b.md …")
    await shows(bot, 42, "read a<b.md …")
    for count in range(20):
        await channel.note(42, "m1", b=f"exec {count} …")
    await channel.note(42, "m1", a="read ✓", b=f"exec echo {API_KEY} ✗")
    await channel.reply(42, "done", answers=("m1",))

    await shows(bot, 42, "read ✓\nexec echo [redacted] ✗")
    assert [message.silent for message in bot.messages.values() if message.chat == 42] == [True, False]
    for_status = [call for call in calls_to(bot, 42) if call.params["text"] != "done"]
    assert all("is_disabled" in call.params["link_preview_options"] for call in for_status)
    # A lower bound, which a slow machine cannot break.
    assert all(later.time - call.time >= 1 for call, later in itertools.pairwise(for_status))


async def test_each_topic_gets_its_own_status(channel, bot, up):
    bot.say(channel.group, "not for the bot", sender=42, topic=31)
    await channel.note(channel.group, "m1", thread="31", a="in the topic")
    await channel.note(channel.group, "m2", a="in general")

    await shows(bot, channel.group, "in the topic", "in general")
    assert [status.thread for status in bot.statuses(channel.group)] == [31, None]


async def test_no_status_is_sent_after_the_answer(channel, bot, up):
    await channel.reply(42, "done", answers=("m1",))
    await bot.texts(42, 1)
    await channel.note(42, "m1", a="late")
    await channel.note(42, "m2", a="next turn")

    await bot.until(lambda: bot.statuses(42))
    assert bot.statuses(42)[0].text == "next turn"


async def test_an_answer_overtakes_a_stuck_status_which_is_then_removed(channel, bot, up):
    stuck = bot.hold("sendMessage", chat=42, when=silent)
    await channel.note(42, "m1", a="read …")
    await bot.caught(stuck)

    await channel.reply(42, "done", answers=("m1",))

    assert await bot.texts(42, 1) == ["done"]
    stuck.lift()
    await bot.until(lambda: calls_to(bot, 42)[-1].method == "deleteMessage" and not bot.statuses(42))


async def test_a_stuck_edit_holds_up_no_answer(channel, bot, up):
    stuck = bot.hold("editMessageText")
    await channel.note(42, "m1", a="read …")
    await shows(bot, 42, "read …")
    await channel.note(42, "m1", a="read ✓")
    await bot.caught(stuck)

    await channel.reply(42, "done", answers=("m1",))

    assert await bot.texts(42, 1) == ["done"]


@pytest.mark.parametrize("limited", ["the status", "a reply"])
async def test_a_rate_limit_silences_both_statuses_and_replies(channel, bot, up, limited):
    limit = bot.fail("sendMessage", 429, "Too Many Requests: retry after 2", chat=42, retry_after=2)
    steps = [channel.note(42, "m1", a="read …"), channel.reply(42, "of an earlier turn")]
    await steps.pop(limited == "a reply")
    await bot.caught(limit)
    await steps.pop()

    await shows(bot, 42, "read …")
    assert await bot.texts(42, 1) == ["of an earlier turn"]
    assert all(call.time >= limit.calls[0].time + 2 for call in calls_to(bot, 42)[1:])


async def test_a_status_that_may_have_arrived_is_not_sent_again(channel, bot, up):
    bot.hang_up("sendMessage", accept=True, when=silent)
    await channel.note(42, "m1", a="read …")
    await shows(bot, 42, "read …")
    await channel.note(42, "m1", a="read ✓")
    await channel.note(42, "m2", a="next turn")

    await bot.until(lambda: len(bot.statuses(42)) > 1)
    assert [status.text for status in bot.statuses(42)] == ["read …", "next turn"]


async def test_a_status_goes_on_following_sub_agents_after_the_answer(channel, bot, up):
    await channel.note(42, "m1", a="… coder: exec")
    await shows(bot, 42, "… coder: exec")
    await channel.reply(42, "The coder is on it.", answers=("m1",))
    await bot.texts(42, 1)

    await channel.note(42, "m1", a="✓ coder: exec")

    await shows(bot, 42, "✓ coder: exec")
