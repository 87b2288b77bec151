"""Every kind of message gives its words, whatever aiogram makes of it."""

from tests.fakes.telegram_files import document


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


async def test_a_rich_message_calls_the_bot_in_a_group_and_brings_its_files(channel, bot):
    mention = {"type": "mention", "text": f"@{bot.username}", "username": bot.username}
    file = {
        "type": "document",
        "caption": {"text": "the draft"},
        **document(bot, "a.txt", b"inside the file"),
    }
    bot.say(channel.group, sender=42, **rich(paragraph("not for the bot")))
    bot.say(channel.group, sender=42, **rich(paragraph("😀 ", mention, " check this"), file))

    await bot.texts(channel.group, 1)
    (request,) = channel.provider.requests
    for words in ("not for the bot", "check this", "the draft", "inside the file"):
        assert words in request
