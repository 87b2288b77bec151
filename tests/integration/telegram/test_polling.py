"""Polling under the rules of Telegram's own server, on the real clock."""

import asyncio
from datetime import UTC, datetime, timedelta

from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.delivery import Part, SendDeferred
from tests.fakes.telegram_files import document, photo, picture
from tests.support.harness import until
from tests.support.telegram_channel import Channel


async def test_an_album_whose_parts_come_slowly_is_one_turn(channel, bot):
    await bot.polling()
    for width in range(10, 70, 10):
        bot.say(42, media_group_id="slow", **photo(bot, picture(size=(width, 10))))
        await asyncio.sleep(0.4)

    assert [len(message.attachments) for message in await channel.answered(42)] == [6]
    assert len(channel.provider.requests) == 1


async def test_stalled_albums_leave_room_for_another_chats_file(channel, bot):
    wanted = document(bot, "quick.txt", b"quick")
    slow = bot.hold(
        "getFile", when=lambda c: c.params["file_id"] != wanted["document"]["file_id"], times=None
    )
    channel.configure(allowFrom=[42, 43, 44])
    for chat in (42, 44):
        for _ in range(10):
            bot.say(chat, media_group_id=str(chat), **photo(bot, picture()))
    await bot.caught(slow, 8)

    bot.say(43, **wanted)
    await bot.texts(43, 1)
    assert bot.sent_to(42) == []
    slow.lift()
    await channel.answered(42)
    await channel.answered(44)


async def test_a_local_server_gives_files_by_their_path(channel, bot, tmp_path):
    bot.local_folder = tmp_path
    bot.say(42, **document(bot, "notes.txt", b"read from the disk"))
    await bot.texts(42, 1)
    assert "read from the disk" in channel.provider.requests[-1]

    answer = bot.hold_answer("getFile")
    sent = document(bot, "far.txt", b"in another container")
    bot.say(42, **sent)
    path = tmp_path / bot.token / "documents" / sent["document"]["file_id"]
    await until(path.exists)
    path.unlink()
    answer.lift()
    reply = (await bot.texts(42, 2))[-1]
    assert "Mount its folder" in reply
    assert bot.token not in reply


async def test_a_download_behind_which_a_whole_batch_waits_holds_up_nobody_and_survives_a_kill(
    clawbus, telegram
):
    channel = Channel(clawbus, telegram)
    bot, spool = channel.bot, clawbus.home.root / "state" / "telegram"
    slow = bot.hold("getFile", times=None)
    bot.say(42, **document(bot, "slow.txt", b"at last"))
    bot.say(42, "behind it")
    for number in range(120):
        bot.say(channel.group, f"chatter {number}", sender=5)
    bot.say(43, "another chat")
    await clawbus.start()

    assert await bot.texts(43, 1) == ["echo: another chat"]
    await bot.confirmed()
    assert await channel.records("in", 42) == []
    await clawbus.kill()
    slow.lift()
    await clawbus.start()

    await bot.texts(42, 1)
    await until(lambda: not any(spool.iterdir()))
    first, second = await channel.answered(42)
    assert first.attachments[0].blob
    assert second.text == "behind it"
    assert "Traceback" not in clawbus.output


async def test_a_pause_that_began_while_the_clock_was_a_year_ahead_is_over(channel, bot):
    ahead = datetime.now(UTC) + timedelta(days=365)
    part = Part(reply="earlier", reply_seq=0, count=1, limit=4000)
    deferred = SendDeferred(part=part, reason="Too Many Requests", until=ahead + timedelta(seconds=5))
    async with channel.clawbus.log() as log:
        await log.append(
            subjects.delivery(channel.address(42)), deferred, Origin(cause="earlier"), time=ahead
        )

    assert await channel.exchange(42, "now") == ["echo: now"]
