from clawbus_common.events.base import Sender
from tests.fakes.telegram import Sent
from tests.support.harness import until


def earlier_message(chat, author, **fields):
    return {"message_id": 1, "date": 1, "chat": {"id": chat, "type": "supergroup"}, "from": author, **fields}


async def test_a_message_is_stored_and_answered(channel, bot):
    update = bot.say(42, "你好 😀")

    assert await bot.texts(42, 1) == ["echo: 你好 😀"]
    (record,) = await channel.records("in", 42)
    assert record.event.id == record.origin.cause == f"telegram:{bot.id}:{update['update_id']}"
    assert record.event.address == channel.address(42)
    assert (record.event.chat_kind, record.event.sender) == ("direct", Sender(id="42", name="User42"))


async def test_a_backlog_of_several_polls_is_stored_in_order(channel, bot):
    texts = [f"chatter {n}" if n % 20 else f"@{bot.username} {n}" for n in range(230)]
    for text in texts:
        bot.say(channel.group, text, sender=42)

    assert [message.text for message in await channel.answered(channel.group)] == texts[::20]


async def test_an_unknown_sender_causes_no_model_call(channel, bot):
    bot.say(999, "let me in")
    bot.say(channel.group, f"@{bot.username} let me in", sender=999)

    (notice,) = await bot.texts(999, 1)
    assert "999" in notice
    await channel.exchange(42, "hello")
    assert [request.said for request in channel.provider.requests] == [["hello"]]
    assert bot.sent_to(channel.group) == []


async def test_only_a_real_topic_is_answered_in_its_thread(channel, bot):
    channel.provider.script = lambda request: "done"
    call = f"@{bot.username} go"

    bot.say(channel.group, call, sender=42, topic=31)
    await bot.texts(channel.group, 1)
    bot.say(channel.group, call, sender=42, message_thread_id=77)
    await bot.texts(channel.group, 2)

    assert bot.sent == [Sent(channel.group, 31, "done"), Sent(channel.group, None, "done")]


async def test_only_naming_this_bot_or_replying_to_it_is_a_mention(channel, bot):
    channel.configure(requireMention=False)
    group, name = channel.group, bot.username
    someone = {"id": 5, "is_bot": False, "first_name": "User5"}
    opening = earlier_message(group, bot.user, forum_topic_created={"name": "t", "icon_color": 1})
    cases = [
        (f"😀😀 @{name.upper()} hi", {}, True),
        (f"@{name}2 hi", {}, False),
        (f"mail@{name}.example", {}, False),
        ("yes", {"reply_to_message": earlier_message(group, bot.user, text="?")}, True),
        ("no", {"reply_to_message": earlier_message(group, someone, text="?")}, False),
        ("in its topic", {"reply_to_message": opening, "topic": 9}, False),
    ]
    for text, fields, _ in cases:
        bot.say(group, text, sender=42, **fields)
    bot.say(group, "/status@other_bot", sender=42)
    bot.say(group, f"/status@{name} now", sender=42)

    stored = [(message.text, message.mentioned) for message in await channel.answered(group)]
    assert stored == [*((text, mentioned) for text, _, mentioned in cases), ("/status now", True)]


async def test_bots_and_notices_are_ignored_and_an_anonymous_admin_is_not(channel, bot):
    channel.configure(requireMention=False, groupPolicy="open")
    group = channel.group
    other_bot = {"id": 8, "is_bot": True, "first_name": "Other"}
    bot.say(group, f"@{bot.username} thanks", **{"from": other_bot})
    bot.say(group, sender=42, new_chat_members=[other_bot])
    bot.say(group, sender=42, new_chat_title="Trips")
    bot.say(group, "as the group", sender_chat={"id": group, "type": "supergroup"}, **{"from": other_bot})

    assert [(m.sender.id, m.text) for m in await channel.answered(group)] == [(str(group), "as the group")]


async def test_an_update_that_cannot_be_parsed_blocks_nothing(channel, bot):
    broken = bot.push({"message": {"text": "from nowhere"}})
    bot.push({"message": 5})
    bot.push({"telepathy": {}})
    bot.say(43, "forwarded", forward_origin={"type": "the_future"})
    bot.say(43, "half an emoji \ud83d")

    assert await channel.exchange(42, "behind them") == ["echo: behind them"]
    assert [m.text for m in await channel.answered(43)] == ["forwarded", "half an emoji ?"]
    assert f"Skipped Telegram update {broken['update_id']}" in channel.output


async def test_ids_that_start_anew_after_a_quiet_week_are_not_swallowed(channel, bot):
    poll_ends = bot.cut_poll_short(when=lambda call: "offset" in call.params)
    await channel.exchange(42, "before")
    await bot.caught(poll_ends)

    bot.next_update_id = 5
    assert await channel.exchange(42, "after") == ["echo: before", "echo: after"]


async def test_a_conflict_is_logged_once_and_polling_recovers(channel, bot):
    conflict = bot.fail("getUpdates", 409, "Conflict: a webhook is active", times=3)

    assert await channel.exchange(42, "hello") == ["echo: hello"]
    assert len(conflict.calls) == 3
    assert channel.output.count("409: Conflict: a webhook is active") == 1
    await until(lambda: f"{channel.account!r} works again" in channel.output)


async def test_polling_recovers_from_broken_answers(channel, bot):
    bot.fail_in_proxy("getMe", 502)
    bot.fail_in_proxy("getUpdates", 200)
    bot.hang_up("getUpdates", accept=True)

    assert await channel.exchange(42, "hello") == ["echo: hello"]
    assert len(await channel.stored(42)) == 1
