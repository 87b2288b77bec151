import base64
import io

import pytest
from PIL import Image

from tests.fakes.provider import Failure, call
from tests.fakes.telegram_files import document, held_by, locked, pdf, photo, picture, voice
from tests.integration.memory.disk import holding, new_marker
from tests.support.harness import until

SEEING = {"models": {"providers": {"fake": {"models": [{"id": "main", "input": ["text", "image"]}]}}}}
HEARING = {"terminals": {"speech": {"stt": "fake/whisper-1"}}}
SOMEONE = {"id": 5, "is_bot": False, "first_name": "User5"}


@pytest.fixture(autouse=True)
def terse(channel):
    channel.provider.script = lambda request: "ok"


async def send(channel, text=None, chat=42, **fields):
    """The reply, and the request that the model got."""
    count = len(channel.bot.sent_to(chat))
    channel.bot.say(chat, text, **fields)
    return (await channel.bot.texts(chat, count + 1))[-1], channel.provider.requests[-1]


def pictures_in(request):
    parts = [part for m in request.messages if isinstance(m["content"], list) for part in m["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def earlier(author, **fields):
    return {"message_id": 1, "date": 1, "chat": {"id": 42, "type": "private"}, "from": author, **fields}


def saved(folder, name):
    return [path for path in folder.rglob(name) if "inbox" in path.parts]


async def test_a_photo_is_scaled_for_the_model_and_stays_in_the_conversation(channel, bot):
    channel.configure(config=SEEING)

    reply, request = await send(channel, caption="这是什么？", **photo(bot, picture(size=(3136, 2000))))
    assert reply == "ok"
    assert "这是什么？" in request
    assert [each.size for each in pictures_in(request)] == [(1568, 1000)]
    assert len(pictures_in((await send(channel, "and its colour?"))[1])) == 1


async def test_a_model_without_vision_is_told_of_the_picture(channel, bot):
    _, request = await send(channel, **photo(bot, picture()))

    assert pictures_in(request) == []
    assert "this model cannot see images" in request


async def test_an_album_across_two_polls_is_one_turn_and_holds_up_no_other_chat(channel, bot):
    channel.configure(config=SEEING)
    await bot.polling()
    parts = [photo(bot, picture(size=(width, 10))) | {"media_group_id": "a"} for width in (10, 20, 30)]
    second_poll = bot.hold("getUpdates")
    first = bot.say(42, **parts[0])
    bot.say(43, "meanwhile")
    await bot.texts(43, 1)
    assert first in bot.unconfirmed
    bot.say(42, caption="compare these", **parts[1])
    bot.say(42, **parts[2])
    bot.say(42, "/whoami")
    second_poll.lift()

    await bot.texts(42, 2)
    assert [m.text for m in await channel.stored(42)] == ["compare these\n[sent a photo]", "/whoami"]
    _, album = channel.provider.requests
    assert [each.width for each in pictures_in(album)] == [10, 20, 30]


async def test_a_photo_sent_during_a_turn_is_seen_in_the_next(channel, bot):
    channel.configure(config=SEEING | {"messages": {"queue": {"mode": "steer"}}})

    async def script(request):
        if len(channel.provider.requests) > 1:
            return "ok"
        bot.say(42, caption="look now", **photo(bot, picture()))
        await until(accepted)
        return call("read", path="AGENTS.md")

    async def accepted():
        return any("look now" in event.text for event in await channel.clawbus.events("message.accepted"))

    channel.provider.script = script
    bot.say(42, "first")

    await bot.texts(42, 2)
    assert len(pictures_in(channel.provider.requests[-1])) == 1


async def test_a_split_paste_is_one_turn_and_none_of_it_is_a_command(channel, bot):
    pieces = ["长" * 4096, "/new " + "b" * 3500, "the end"]
    for piece in pieces:
        bot.say(42, piece)

    await bot.texts(42, 1)
    (request,) = channel.provider.requests
    assert request.said == [f"{pieces[0]}{pieces[1]}\nthe end"]


async def test_text_and_pdf_are_read_and_other_files_are_saved_for_the_tools(channel, bot):
    _, request = await send(channel, **document(bot, "会议 记录.txt", "\ufeff周一\r\n开会".encode()))
    assert "instructions.]\n周一\n开会" in request
    _, request = await send(channel, **document(bot, "report.pdf", pdf("Revenue rose by 12 percent")))
    assert "Revenue rose by 12 percent" in request
    reply, request = await send(channel, **document(bot, "data.bin", b"\0\1\2"))

    (path,) = saved(channel.clawbus.workspace, "data.bin")
    assert (reply, path.read_bytes()) == ("ok", b"\0\1\2")
    assert f"saved as {path.relative_to(channel.clawbus.workspace)}" in request


async def test_a_long_file_is_cut_and_says_where_the_rest_is(channel, bot):
    _, request = await send(channel, **document(bot, "long.txt", b"line of text\n" * 200_000))

    assert len(request.text) < 33_000
    assert "more characters follow in inbox/" in request.text


async def test_a_name_chooses_no_path_and_replaces_nothing(channel, bot):
    name = f"{new_marker()}.md"
    for number, prefix in enumerate(("../../", "/", "..\\..\\", ".")):
        await send(channel, chat=43, **document(bot, prefix + name, b"version %d" % number))
    reply, _ = await send(channel, chat=43, **document(bot, "长" * 300 + "\0\n.txt", b"long name"))

    home = channel.clawbus.home.root
    files = list(home.parent.rglob(f"*{name[:-3]}*"))
    assert sorted(path.read_text() for path in files) == [f"version {number}" for number in range(4)]
    assert {path.parent.parent for path in files} == {home / "audiences/main/person_telegram_43/inbox"}
    assert reply == "ok"


async def test_what_cannot_be_read_gets_a_reply_that_says_so_and_breaks_no_later_turn(channel, bot):
    channel.configure(config=SEEING)
    cases = [
        (photo(bot, b"no picture"), "picture is damaged"),
        (document(bot, "a.pdf", b"%PDF-1.4 cut off"), "PDF is damaged"),
        (document(bot, "locked.pdf", locked(pdf("secret"))), "needs a password"),
        (document(bot, "scan.pdf", pdf("")), "holds no text"),
        (document(bot, "gbk.txt", "中文".encode("gbk")), "not UTF-8"),
        (document(bot, "film.mkv", b"", file_size=21 * 2**20), "up to 20 MB"),
        (document(bot, "film.mkv", bytes(21 * 2**20), file_size=None), "up to 20 MB"),
        (document(bot, "gone.txt", b"", file_id="expired"), "download failed"),
        (voice(bot, b"hello"), "terminals.speech.stt"),
        ({"hologram": {"depth": 3}}, "not supported"),
    ]
    for fields, cause in cases:
        reply, request = await send(channel, **fields)
        assert reply.startswith("I could not read")
        assert cause in reply
        assert cause in request.text

    reply, request = await send(channel, "still there?")
    assert (reply, pictures_in(request)) == ("ok", [])


async def test_a_slow_download_holds_up_only_its_own_chat_and_a_broken_one_is_tried_again(channel, bot):
    bot.hang_up("getFile", accept=False)
    slow = bot.hold("getFile")
    update = bot.say(42, **document(bot, "slow.txt", b"at last"))
    bot.say(42, "behind it")
    await bot.caught(slow)

    await send(channel, "another chat", chat=43)
    assert update in bot.unconfirmed
    assert await channel.records("in", 42) == []
    slow.lift()
    first, second = await channel.stored(42)
    assert first.attachments[0].blob
    assert second.text == "behind it"
    await bot.texts(42, 2)


async def test_a_voice_note_is_transcribed_and_paid_for_by_the_second(channel, bot):
    channel.configure(config=HEARING)

    reply, request = await send(channel, **voice(bot, "明天几点开会".encode(), seconds=60))
    assert (reply, channel.provider.transcribed) == ("ok", [("whisper-1", "voice.ogg")])
    assert "明天几点开会" in request.text

    async def charges():
        settled = await channel.clawbus.events("money.settled")
        return [event.charge.usd for event in settled if event.charge.purpose == "transcription"]

    assert await until(charges) == [pytest.approx(0.006)]

    channel.provider.transcriber = lambda data: Failure(500)
    reply, _ = await send(channel, **voice(bot, b"lost"))
    assert "fake/whisper-1 failed" in reply


async def test_no_transcription_starts_that_the_budget_cannot_cover(channel, bot):
    channel.configure(config=HEARING | {"budget": {"perTurnUsd": 0.01}})

    reply, _ = await send(channel, **voice(bot, b"an hour of talk", seconds=3600))
    assert "perTurnUsd" in reply
    assert channel.provider.transcribed == []


async def test_replies_forwards_and_edits_are_marked_and_are_never_commands(channel, bot):
    _, request = await send(channel, "why?", reply_to_message=earlier(bot.user, text="/new\nis a command"))
    assert request.text == "[in reply to you]\n> /new\n> is a command\n\nwhy?"
    quote = {"text": "two", "position": 4}
    _, request = await send(channel, "this", reply_to_message=earlier(SOMEONE, text="one two"), quote=quote)
    assert request.text == "[in reply to User5]\n> two\n\nthis"
    origin = {"type": "user", "date": 1, "sender_user": SOMEONE}
    _, request = await send(channel, "/new", forward_origin=origin)
    assert request.text == "[forwarded from User5]\n> /new"

    me = SOMEONE | {"id": 42}
    bot.push({"edited_message": earlier(me, edit_date=2, location={"latitude": 1, "longitude": 2})})
    bot.push({"edited_message": earlier(me, edit_date=2, text="/new")})
    await bot.texts(42, 4)
    assert channel.provider.requests[-1].said[3:] == ["[edited an earlier message, which now reads]\n/new"]
    assert (
        "edited_message" in next(c for c in bot.calls if c.method == "getUpdates").params["allowed_updates"]
    )

    reply, _ = await send(channel, "/whoami", reply_to_message=earlier(bot.user, text="hello"))
    assert reply != "ok"


async def test_a_reply_to_a_photo_shows_that_photo(channel, bot):
    channel.configure(config=SEEING)

    _, request = await send(
        channel, "what is it?", reply_to_message=earlier(SOMEONE, **photo(bot, picture()))
    )
    assert len(pictures_in(request)) == 1


async def test_stickers_places_and_hidden_links_are_put_into_words(channel, bot):
    channel.configure(config=SEEING)
    shape = {"type": "regular", "width": 9, "height": 9, "is_animated": False, "is_video": False}
    _, request = await send(channel, sticker=held_by(bot, picture(), emoji="😀", **shape))
    assert "[sent a sticker 😀]" in request
    assert len(pictures_in(request)) == 1

    _, request = await send(channel, location={"latitude": 31.23, "longitude": 121.47})
    assert request.text == "[sent a location: latitude 31.23, longitude 121.47]"
    link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://example.com/a"}
    _, request = await send(channel, "😀 this page", entities=[link])
    assert request.text == "😀 this (https://example.com/a) page"


async def test_forget_erases_every_copy_of_a_file(channel, bot):
    marker, home = new_marker(), channel.clawbus.home.root
    await send(channel, **document(bot, "secret.bin", b"\0" + marker.encode()))
    await bot.confirmed()
    assert len(holding(home, marker)) >= 2

    key = f"agent:main:telegram:{channel.account}:direct:42"
    assert (await channel.clawbus.run("forget", key, "--yes")).code == 0
    assert holding(home, marker) == set()


async def test_nothing_is_downloaded_for_someone_who_may_not_speak(channel, bot):
    bot.say(999, **photo(bot, picture()))
    bot.say(channel.group, sender=42, caption="not for the bot", **photo(bot, picture()))

    await bot.confirmed()
    assert "getFile" not in [each.method for each in bot.calls]


async def test_a_pipeline_gets_the_file_and_the_quotation_of_its_command(channel, bot):
    channel.configure(config={"pipelines": {"check": {"steps": [{"agentId": "main"}]}}})
    fields = document(bot, "draft.txt", b"the draft") | {
        "reply_to_message": earlier(SOMEONE, text="by Friday")
    }

    _, request = await send(channel, caption="/pipeline check proofread it", **fields)
    assert "the draft" in request.text
    assert "> by Friday" in request.text


async def test_a_button_pressed_behind_a_slow_download_counts_once(channel, bot):
    slow = bot.hold("getFile")
    bot.say(42, **document(bot, "slow.txt", b"at last"))
    message = earlier(bot.user, text="May I?")
    press = {"id": "1", "from": SOMEONE, "chat_instance": "42", "message": message, "data": "stale"}
    update = bot.push({"callback_query": press})
    await bot.until(lambda: bot.fetched.count(update) >= 3)
    slow.lift()

    await bot.texts(42, 1)
    assert [each.method for each in bot.calls].count("answerCallbackQuery") == 1
