import pytest

from tests.fakes.provider import Reply, call
from tests.integration.memory.disk import holding, new_marker


@pytest.fixture
def workspace(channel):
    folder = channel.clawbus.workspace / channel.account
    folder.mkdir(parents=True)
    return folder


async def send(channel, *arguments):
    """Has the agent call `message` with each in turn, and returns the results."""
    channel.provider.play(*(call("message", **each) for each in arguments), "done")
    channel.bot.say(42, "send it")
    await channel.bot.until(lambda: any(sent.text == "done" for sent in channel.bot.sent))
    return channel.provider.requests[-1].results


async def test_files_pictures_and_voice_arrive_as_what_they_are(channel, bot, workspace):
    for name in ("图 1.PNG", "note.ogg", "song.mp3", "报告.pdf"):
        (workspace / name).write_bytes(name.encode())

    await send(
        channel,
        {"media": f"{workspace.name}/图 1.PNG", "message": "**A** chart"},
        {"media": f"{workspace.name}/note.ogg"},
        {"media": f"{workspace.name}/song.mp3", "asVoice": True},
        {"media": f"{workspace.name}/报告.pdf", "message": "x" * 1025},
    )

    assert [(sent.file, sent.text) for sent in bot.sent] == [
        (("photo", "图 1.PNG", "图 1.PNG".encode()), "A chart"),
        (("voice", "note.ogg", b"note.ogg"), ""),
        (("voice", "song.mp3", b"song.mp3"), ""),
        (("document", "报告.pdf", "报告.pdf".encode()), ""),
        (None, "x" * 1025),
        (None, "done"),
    ]


async def test_a_picture_that_is_no_photo_to_telegram_arrives_as_a_file(channel, bot, workspace):
    (workspace / "tall.png").write_bytes(b"tall")
    (workspace / "large.png").write_bytes(large := bytes(11_000_000))
    bot.fail("sendPhoto", 400, "Bad Request: PHOTO_INVALID_DIMENSIONS")

    await send(channel, *({"media": str(workspace / name)} for name in ("tall.png", "large.png")))

    assert [sent.file[:2] for sent in bot.sent[:2]] == [("document", "tall.png"), ("document", "large.png")]
    assert bot.sent[1].file[2] == large


async def test_what_cannot_be_sent_is_refused_with_its_cause(channel, bot, workspace, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (workspace / "link.txt").symlink_to(tmp_path / "private.txt")
    (workspace / "empty.txt").touch()
    (workspace / "speech.wav").write_bytes(b"wave")
    with (workspace / "huge.zip").open("wb") as file:
        file.truncate(50_000_001)
    causes = {"link.txt": "outside", "empty.txt": "is empty", "speech.wav": "Ogg Opus", "huge.zip": "50 MB"}

    results = await send(channel, *({"media": str(workspace / name), "asVoice": True} for name in causes))

    assert all(cause in result for cause, result in zip(causes.values(), results, strict=True))
    assert await bot.texts(42, 1) == ["done"]


async def test_forget_erases_the_copy_of_a_sent_file(channel, workspace):
    marker, home = new_marker(), channel.clawbus.home.root
    (workspace / "a.txt").write_text(marker)
    await send(channel, {"media": str(workspace / "a.txt")})
    (workspace / "a.txt").unlink()
    assert holding(home, marker)

    key = f"agent:main:telegram:{channel.account}:direct:42"
    assert (await channel.clawbus.run("forget", key, "--yes")).code == 0
    assert holding(home, marker) == set()


async def test_only_the_owner_can_press_a_button_and_then_the_buttons_go(channel, bot, tmp_path):
    command = {"command": f"touch {tmp_path}/made", "needs": {"folders": [str(tmp_path)]}}
    channel.provider.play(Reply(calls=[("exec", command)]), "done")
    bot.say(42, "go")
    await bot.texts(42, 1)
    (question,) = [number for number, sent in bot.messages.items() if sent.buttons]
    assert f"<pre>touch {tmp_path}/made</pre>" in bot.messages[question].html

    def answers():
        return [each.params.get("text") for each in bot.calls if each.method == "answerCallbackQuery"]

    bot.press(question, "Always", sender=43)
    await bot.until(answers)
    assert "Only the owner" in answers()[0]
    assert [message.text for message in await channel.stored(42)] == ["go"]

    bot.press(question, "Once", sender=42)

    assert (await bot.texts(42, 3))[1:] == ["Approved, once.", "done"]
    assert (tmp_path / "made").exists()
    await bot.until(lambda: len(answers()) == 2)
    assert not bot.messages[question].buttons


async def test_a_chinese_home_has_chinese_buttons(channel, bot, tmp_path):
    channel.configure(config={"language": "zh"})
    command = {"command": f"touch {tmp_path}/made", "needs": {"folders": [str(tmp_path)]}}
    channel.provider.play(Reply(calls=[("exec", command)]), "done")
    bot.say(42, "go")
    await bot.texts(42, 1)
    (question,) = [number for number, sent in bot.messages.items() if sent.buttons]
    assert list(bot.messages[question].buttons) == ["本任务", "仅一次", "始终", "拒绝"]

    bot.press(question, "仅一次", sender=42)

    assert (await bot.texts(42, 3))[-1] == "done"
