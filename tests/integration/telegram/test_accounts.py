import signal

from tests.support.harness import until


async def test_each_bot_answers_its_own_messages_and_bad_tokens_stop_none(channel, bot, telegram):
    second = telegram.add_bot()
    tokens = {"second": second.token, "revoked": "123456:revoked-token", "garbled": "pasted the wrong thing"}
    channel.configure(others={name: {"botToken": token} for name, token in tokens.items()})

    bot.say(42, "to the first")
    second.say(42, "to the second")

    assert await bot.texts(42, 1) == ["echo: to the first"]
    assert await second.texts(42, 1) == ["echo: to the second"]
    await until(lambda: "Telegram said 401" in channel.output and "A token looks like" in channel.output)
    assert channel.output.count("'revoked' failed") == channel.output.count("'garbled' failed") == 1
    assert not any(token in channel.output for token in tokens.values())


async def test_another_bot_with_lower_update_ids_is_answered_after_the_token_changes(channel, bot, telegram):
    bot.next_update_id = 900_000_000
    await channel.exchange(42, "old bot")
    await bot.confirmed()

    channel.bot = telegram.add_bot(next_update_id=17)
    channel.configure()

    assert await channel.exchange(42, "new bot") == ["echo: new bot"]
    await bot.idle()


async def test_a_change_of_other_settings_does_not_interrupt_polling(channel, bot, telegram):
    await bot.polling()
    second = telegram.add_bot()

    channel.configure(textChunkLimit=100, others={"added": {"botToken": second.token}})
    await second.polling()
    await channel.reply(42, "x" * 150)

    assert await bot.texts(42, 2) == ["x" * 100, "x" * 50]
    assert sum(call.method == "getMe" for call in bot.calls) == 1


async def test_aiogram_is_not_imported_without_a_bot(clawbus):
    await clawbus.start_broker()
    clawbus.env["PYTHONPROFILEIMPORTTIME"] = "1"
    service = await clawbus.start_service("channel-telegram")

    service.send_signal(signal.SIGTERM)

    assert await service.wait() == 0
    assert "clawbus_telegram.accounts" in clawbus.output
    assert " aiogram" not in clawbus.output
