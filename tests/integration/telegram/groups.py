"""Talks to a bot in a group."""

import json


async def ask(bot, chat, text, **fields):
    count = len(bot.sent_to(chat))
    bot.say(chat, f"@{bot.username} {text}", sender=42, **fields)
    await bot.texts(chat, count + 1)


def last_prompt(channel):
    return json.dumps(channel.provider.requests[-1].messages, ensure_ascii=False)
