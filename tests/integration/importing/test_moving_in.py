"""From a killed import to a killed restore, with the owner and a guest in Telegram."""

import json

from clawbus_common.history.backup.layout import STAGING
from tests.support.harness import CLAWBUS, Clawbus, until
from tests.support.openclaw_transcripts import Source


async def kill_when(clawbus, condition, *command):
    """kill -9 for the command and its broker."""
    process = await clawbus.spawn(CLAWBUS, *command)
    await until(lambda: condition() or process.returncode is not None)
    await clawbus.kill()
    assert process.returncode == -9, clawbus.output


async def test_a_home_survives_a_killed_import_and_a_killed_restore(clawbus, telegram, tmp_path):
    bot, source = telegram.add_bot(), Source(tmp_path / "old", "old")
    talk = source.session("home")
    talk.turn("my pin is 1234", "noted", sender="42")
    talk.turn("I like oolong", "good", sender="43")
    for number in range(600):
        source.session(f"cron:{number}").turn(f"question {number}", "answer")
    config = json.loads(clawbus.home.config_file.read_text())
    config["session"] = {"mainKey": "Home"}
    config["channels"] = {"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [42]}}
    clawbus.home.config_file.unlink()
    (source.save() / "openclaw.json").write_text(json.dumps(config))
    (source.root / "credentials").mkdir()
    (source.root / "credentials/telegram-default-allowFrom.json").write_text('{"allowFrom": ["43"]}')

    command = ("import", "openclaw", str(source.root))
    await kill_when(clawbus, lambda: "Conversations: " in clawbus.output, *command)
    assert 0 < (await clawbus.run(*command, "--json")).json()["messages"] < 1204
    assert (await clawbus.run("config", "set", "backup.cron", "0 3 29 2 *")).code == 0
    await clawbus.start()
    ids = [message.id for event in await clawbus.events("history.imported") for message in event.new]
    assert len(ids) == len(set(ids)) == 1204
    for person, own, other in ((42, "1234", "oolong"), (43, "oolong", "1234")):
        bot.say(person, "what did I say?")
        await bot.texts(person, 1)
        assert own in clawbus.provider.requests[-1] and other not in clawbus.provider.requests[-1]
    await until(lambda: "Backed up" in clawbus.output)
    await clawbus.stop()
    (file,) = clawbus.home.root.glob("backups/*.tar.gz")

    new = Clawbus(tmp_path / "new", clawbus.provider)
    new.home.config_file.unlink()
    try:
        await kill_when(new, (new.home.root / STAGING / "run").exists, "restore", str(file))
        assert (await new.run("restore", str(file), "--json")).json()["events"] >= 602
        await new.end_with_replay()
    finally:
        await new.close()
