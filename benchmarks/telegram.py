"""Times a backlog of Telegram updates, and counts the calls of bots that have nothing to do."""

import argparse
import asyncio
import tempfile
import time
from collections import Counter
from pathlib import Path

from clawbus_common.events.channel import MessageReceived
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import Clawbus, home_with_provider

PATIENCE = 900


async def backlog(clawbus: Clawbus, telegram: FakeTelegram, updates: int, chats: int) -> None:
    bot, people = telegram.add_bot(), range(1, chats + 1)
    expected: dict[int, list[str]] = {person: [] for person in people}
    for number in range(updates):
        bot.say(person := people[number % chats], text := f"message {number}")
        expected[person].append(f"echo: {text}")
    clawbus.configure(
        channels={"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": list(people)}},
        messages={"queue": {"mode": "followup"}},
    )
    await telegram.until(lambda: bot.fetched, PATIENCE)
    began = time.perf_counter()
    # An update is confirmed only once it is stored.
    await telegram.until(lambda: not bot.unconfirmed, PATIENCE)
    stored = time.perf_counter() - began
    await telegram.until(lambda: len(bot.sent) >= updates, PATIENCE)
    answered = time.perf_counter() - began
    count = sum(isinstance(record.event, MessageReceived) for record in await clawbus.records("in.>"))
    in_order = sum([sent.text for sent in bot.sent_to(person)] == expected[person] for person in people)
    print(f"{count} of {updates} updates stored in {stored:.1f} s, and answered in {answered:.1f} s")
    print(f"{in_order} of {chats} chats got each answer once and in order")


async def idle(clawbus: Clawbus, telegram: FakeTelegram, count: int, seconds: float) -> None:
    bots = [telegram.add_bot() for _ in range(count)]
    accounts = {f"bot{bot.id}": {"botToken": bot.token} for bot in bots}
    clawbus.configure(channels={"telegram": {"apiRoot": telegram.url, "accounts": accounts}})
    for bot in bots:
        await bot.polling()
    await asyncio.sleep(5)
    quiet_from, asked = time.time(), len(clawbus.provider.requests)
    await asyncio.sleep(seconds)
    starting = Counter(call.method for bot in bots for call in bot.calls if call.time < quiet_from)
    later = Counter(call.method for bot in bots for call in bot.calls if call.time >= quiet_from)
    print(f"{count} bots called {dict(starting)} as they started, and {dict(later)} in {seconds:.0f} idle s")
    print(f"Model calls in that time: {len(clawbus.provider.requests) - asked}")


async def main(updates: int, chats: int, bots: int, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with FakeTelegram() as telegram, home_with_provider(Path(folder)) as clawbus:
            await clawbus.start()
            await backlog(clawbus, telegram, updates, chats)
            await idle(clawbus, telegram, bots, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=1000)
    parser.add_argument("--chats", type=int, default=50)
    parser.add_argument("--bots", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=60)
    asyncio.run(main(**vars(parser.parse_args())))
