import json

import pytest

from clawbus_common.config.loading import load
from clawbus_common.runtime.alerts import open_alerts
from tests.fakes.provider import Reply
from tests.fakes.telegram import units
from tests.support.harness import until

PARAGRAPHS = [letter * 80 for letter in "abc"]


def carrying(text):
    return lambda call: call.params["text"] == text


async def test_a_long_answer_arrives_whole_in_parts_that_fit(channel, bot):
    prose = "\n".join(f"{line}: a<b && c *杭州* {'😀' * 30}" for line in range(40))
    code = "\n".join(f"    if a<b && c: print({line}, '😀')" for line in range(220))
    channel.configure(textChunkLimit=4096)
    channel.provider.play(f"{prose}\n```python\n{code}\n```\nThe end.")

    bot.say(42, "tell me everything")

    await bot.until(lambda: any("The end." in sent.text for sent in bot.sent))
    parts = await bot.texts(42, 1)
    assert "\n".join(parts) == f"{prose.replace('*', '')}\n{code}\nThe end."
    assert len(parts) == 3
    assert max(map(units, parts)) <= 4096
    assert all(
        '<pre><code class="language-python">    if a&lt;b &amp;&amp;' in sent.html for sent in bot.sent
    )


async def test_a_part_refused_as_bad_markup_is_resent_as_plain_text(channel, bot):
    bot.fail("sendMessage", 400, "Bad Request: can't parse entities: Unsupported start tag")

    await channel.reply(42, "**a<b** [docs](https://example.org/a)", "**next**")

    assert await bot.texts(42, 2) == ["a<b docs (https://example.org/a)", "next"]
    assert [sent.html for sent in bot.sent] == [None, "<b>next</b>"]


async def test_replies_keep_their_order_and_their_pace_and_an_empty_one_sends_nothing(channel, bot):
    texts = [f"reply {number}" for number in range(9)]

    await channel.reply(42, "", *texts[:3], " \n", *texts[3:])

    assert await bot.texts(42, 9) == texts
    calls = [call for call in bot.calls if call.method == "sendMessage"]
    assert len(calls) == 9
    # A lower bound: after a burst of five, one a second.
    assert calls[-1].time - calls[5].time >= 2


async def test_a_reply_quotes_its_question_and_has_no_link_preview_if_the_config_says_so(channel, bot):
    await channel.exchange(43, "by default")
    channel.configure(replyToMode="first", linkPreview=False)

    async def applied():
        await channel.exchange(42, text := f"message {len(bot.sent)}")
        return "reply_parameters" in sends()[-1] and text

    def sends():
        return [call.params for call in bot.calls if call.method == "sendMessage"]

    text = await until(applied)

    (asked,) = [each["message"] for each in bot.fetched if each["message"]["text"] == text]
    assert json.loads(sends()[-1]["reply_parameters"])["message_id"] == asked["message_id"]
    assert json.loads(sends()[-1]["link_preview_options"])["is_disabled"]
    assert sends()[0].keys() == {"chat_id", "text"}


async def test_a_slow_chat_with_a_backlog_holds_up_no_other(channel, bot):
    slow = bot.hold("sendMessage", chat=42)
    backlog = [f"reply {number}" for number in range(6)]
    await channel.reply(42, *backlog)
    await bot.caught(slow)

    assert await channel.exchange(43, "and me?") == ["echo: and me?"]
    assert bot.sent_to(42) == []
    slow.lift()
    assert await bot.texts(42, 6) == backlog


async def test_a_rate_limit_silences_that_chat_for_as_long_as_telegram_asks(channel, bot):
    limit = bot.fail("sendMessage", 429, "Too Many Requests: retry after 2", chat=42, retry_after=2)

    await channel.reply(42, "first", "second")

    assert await bot.texts(42, 2) == ["first", "second"]
    # A lower bound, which a slow machine cannot break.
    assert all(call.time >= limit.calls[0].time + 2 for call in [c for c in bot.calls if c.chat == 42][1:])
    assert await channel.outcomes(42, 3) == ["deferred", "confirmed", "confirmed"]


async def test_a_rate_limited_chat_holds_up_no_other(channel, bot):
    bot.fail("sendMessage", 429, "Too Many Requests: retry after 1000", chat=42, retry_after=1000)
    await channel.reply(42, "later")
    await channel.outcomes(42, 1)

    assert await channel.exchange(43, "hello") == ["echo: hello"]
    assert sum(call.chat == 42 for call in bot.calls) == 1


async def test_only_the_part_whose_answer_was_lost_is_resent(channel, bot):
    a, b, c = PARAGRAPHS
    channel.configure(textChunkLimit=100)
    await channel.exchange(43, "are you up?")
    bot.hang_up("sendMessage", accept=True, when=carrying(b))

    await channel.reply(42, "\n\n".join(PARAGRAPHS))

    assert await bot.texts(42, 4) == [a, b, b, c]
    assert await channel.outcomes(42, 4) == ["confirmed", "unknown", "confirmed", "confirmed"]


async def test_a_send_whose_answer_is_always_lost_is_resent_once(channel, bot):
    bot.hang_up("sendMessage", accept=True, when=carrying("first"), times=None)

    await channel.reply(42, "first", "second")

    assert await bot.texts(42, 3) == ["first", "first", "second"]
    assert await channel.outcomes(42, 3) == ["unknown", "unknown", "confirmed"]


@pytest.mark.parametrize(
    ("status", "description"), [(403, "Forbidden: bot was blocked"), (400, "Bad Request")]
)
async def test_a_refused_reply_is_recorded_and_blocks_no_later_one(channel, bot, status, description):
    bot.fail("sendMessage", status, description)

    await channel.reply(42, "x" * 9000, "second")

    assert await bot.texts(42, 1) == ["second"]
    assert await channel.outcomes(42, 2) == ["undeliverable", "confirmed"]
    assert description in (await channel.records("control.delivery", 42))[1].event.reason


async def test_a_reply_to_a_deleted_topic_does_not_land_elsewhere(channel, bot):
    await channel.reply(channel.group, "for the topic", thread="31")
    await channel.reply(channel.group, "for all")

    assert await bot.texts(channel.group, 1) == ["for all"]
    assert await channel.outcomes(channel.group, 2) == ["undeliverable", "confirmed"]


async def test_an_outage_loses_nothing(channel, bot, telegram):
    await channel.exchange(43, "are you up?")
    await telegram.stop()
    await channel.reply(42, "first", "second")
    await channel.outcomes(42, 1)
    assert "Cannot connect" in channel.output

    await telegram.start()

    assert await bot.texts(42, 2) == ["first", "second"]


async def test_errors_of_telegram_or_a_proxy_lose_nothing(channel, bot):
    bot.fail("sendMessage", 500, "Internal Server Error")
    bot.fail_in_proxy("sendMessage", 403)

    await channel.reply(42, "first", "second")

    assert await bot.texts(42, 2) == ["first", "second"]
    assert await channel.outcomes(42, 4) == ["deferred", "deferred", "confirmed", "confirmed"]


async def test_a_network_that_drops_every_call_does_not_use_up_the_resend(channel, bot):
    await channel.exchange(43, "are you up?")
    drops = [bot.hang_up(method, accept=False, times=None) for method in ("sendMessage", "getMe")]
    await channel.reply(42, "first")
    await bot.until(lambda: sum(len(drop.calls) for drop in drops) >= 3)

    for drop in drops:
        drop.lift()

    assert await bot.texts(42, 1) == ["first"]


async def test_replies_wait_while_their_account_is_disabled(channel, bot):
    await bot.polling()
    channel.configure(enabled=False)
    await bot.idle()
    await channel.reply(42, "kept")
    await until(lambda: "is not enabled" in channel.output)

    channel.configure()

    assert await bot.texts(42, 1) == ["kept"]


async def test_replies_follow_a_group_that_has_become_a_supergroup(channel, bot):
    old, new = channel.group, channel.group - 1_000_000
    upgraded = "Bad Request: group chat was upgraded to a supergroup chat"
    bot.meet(new)
    bot.fail("sendMessage", 400, upgraded, chat=old, times=None, migrate_to_chat_id=new)

    await channel.reply(old, "first", "second")

    assert await bot.texts(new, 2) == ["first", "second"]
    assert await channel.outcomes(old, 2) == ["confirmed", "confirmed"]
    assert load(channel.clawbus.home).config.channels.telegram.moved_groups == {str(old): str(new)}


async def test_narration_arrives_without_a_sound_and_stays(channel, bot):
    channel.provider.play(Reply("I'll check the logs.", calls=[("read", {"path": "AGENTS.md"})]), "Done.")
    bot.say(42, "look")

    assert await bot.texts(42, 1) == ["Done."]
    assert "I'll check the logs." in [sent.text for sent in bot.statuses(42)]


async def test_the_owner_is_told_once_of_a_chat_that_answers_do_not_reach(channel, bot):
    bot.meet(42)
    bot.fail("sendMessage", 403, "Forbidden: bot was blocked by the user", chat=43, times=2)
    for count, text in enumerate(("one", "two"), 1):
        bot.say(43, text)
        await channel.outcomes(43, count)
    notice, _ = await channel.exchange(42, "hello")
    assert "chat 43 was not delivered" in notice
    await channel.exchange(43, "three")
    await until(
        lambda: not any(channel.account in each.name for each in open_alerts(channel.clawbus.home).read())
    )
