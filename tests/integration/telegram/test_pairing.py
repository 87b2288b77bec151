import json
import re

from clawbus_common.config.loading import load
from tests.support.harness import until


def code_in(text):
    return re.search(r"clawbus pairing approve telegram ([A-HJ-NP-Z2-9]{8})\b", text)[1]


async def test_an_approved_stranger_is_a_guest_in_private_chats_and_the_owner_stays(channel, bot):
    channel.configure(allowFrom=[], config={"commands": {"ownerAllowFrom": ["telegram:42"]}})
    bot.say(777, "let me in")
    (notice,) = await bot.texts(777, 1)
    listed = (await channel.clawbus.run("pairing", "list", "--json")).json()
    assert [(r["id"], r["code"]) for r in listed if r["accountId"] == channel.account] == [
        ("777", code_in(notice))
    ]

    approved = await channel.clawbus.run("pairing", "approve", "telegram", code_in(notice).lower(), "--json")

    assert approved.json()["owner"] is False
    bot.say(channel.group, f"@{bot.username} and here?", sender=777)
    await channel.exchange(777, "as a guest")
    await channel.exchange(42, "as the owner")
    assert [request.said for request in channel.provider.requests] == [["as a guest"], ["as the owner"]]
    audiences = [(await channel.records("out", chat))[-1].origin.audience for chat in (777, 42)]
    assert list(map(str, audiences)) == ["person:telegram:777", "owner"]
    again = await channel.clawbus.run("pairing", "approve", code_in(notice))
    assert again.code == 1 and "Nobody is waiting" in again.err


async def test_a_flood_of_strangers_leaves_three_codes_and_none_of_their_words(channel, bot):
    for number in range(200):
        bot.say(5000 + number % 50, f"zebra-spam {number}")
    await channel.exchange(42, "hello")
    await bot.until(lambda: len(bot.sent) == 4)

    told = {sent.chat for sent in bot.sent} - {42}
    assert len(told) == 3
    assert len(channel.provider.requests) == 1
    assert (
        await channel.stored(min(told))
        == await channel.records("out", min(set(range(5000, 5050)) - told))
        == []
    )
    files = [file for file in channel.clawbus.home.root.rglob("*") if file.is_file()]
    assert [file for file in files if b"zebra-spam" in file.read_bytes()] == []
    assert channel.output.count("asks to be let in") == 3


async def test_pasting_a_token_and_opening_the_link_makes_the_owner(clawbus, telegram):
    bot = telegram.add_bot()
    add = ("channels", "add", "telegram", "--api-root", telegram.url, "--json", "--token")
    before = clawbus.home.config_file.read_text()
    wrong = await clawbus.run(*add, "123:wrong-secret")
    assert wrong.code == 1 and "401" in wrong.err and "wrong-secret" not in wrong.err
    assert clawbus.home.config_file.read_text() == before and not clawbus.home.env_file.exists()

    link = (await clawbus.run(*add, "-", stdin=f"{bot.token}\r\n")).json()["link"]

    assert link.startswith(f"https://t.me/{bot.username}?start=")
    assert bot.token in clawbus.home.env_file.read_text()
    assert bot.token not in clawbus.home.config_file.read_text()
    (stopped,) = (await clawbus.run("channels", "status", "--json")).json()
    assert stopped["state"] == "stopped" and "gateway start" in stopped["cause"]
    start = f"/start {link.partition('=')[2]}"
    for chat, text in [(666, "/start guess"), (42, start), (667, start), (42, "hello")]:
        bot.say(chat, text)
    await clawbus.start()
    assert (await bot.texts(42, 2))[1] == "echo: hello"
    assert code_in((await bot.texts(667, 1))[0])
    assert load(clawbus.home).config.owners == {"telegram:42"}

    code = code_in((await bot.texts(666, 1))[0])
    await clawbus.kill()
    assert (await clawbus.run("pairing", "approve", code, "--owner")).code == 0
    assert load(clawbus.home).config.owners == {"telegram:42", "telegram:666"}


async def test_status_names_a_conflict_and_then_the_recovery(channel, bot):
    async def status():
        result = await channel.clawbus.run("channels", "status", "--json")
        return next(each for each in json.loads(result.out) if each["accountId"] == channel.account)

    conflict = bot.fail("getUpdates", 409, "Conflict: terminated by other getUpdates request", times=None)
    await bot.caught(conflict, 3)
    failing = await status()
    assert (failing["state"], failing["healthy"], failing["name"]) == ("failing", False, f"@{bot.username}")
    assert "409" in failing["cause"] and "other program" in failing["cause"]

    conflict.lift()
    await until(lambda: f"{channel.account!r} works again" in channel.output)
    assert (await status())["healthy"]


async def test_status_shows_a_reply_that_could_not_be_delivered(channel, bot):
    bot.fail("sendMessage", 403, "Forbidden: bot was blocked by the user", chat=43)
    await channel.reply(43, "lost", "arrives")
    await channel.outcomes(43, 2)

    shown = (await channel.clawbus.run("channels", "status")).out

    own = shown.partition(f"telegram {channel.account} ")[2].partition("\ntelegram ")[0]
    assert re.findall(r"undeliverable: .*to chat (\d+).*blocked by the user", own) == ["43"]


async def test_a_stranger_at_a_chinese_home_is_told_how_to_pair_in_chinese(channel, bot):
    channel.configure(config={"language": "zh"})
    bot.say(778, "你好")
    (notice,) = await bot.texts(778, 1)

    assert notice.startswith(f"这是私人助手。你的 ID 是 778，配对码是 {code_in(notice)}。")
