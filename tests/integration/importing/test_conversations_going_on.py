"""Imported conversations in a running gateway."""

import json
from base64 import b64encode

import pytest

from clawbus.openclaw_import.conversations import import_conversations
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.memory import FIND_SESSIONS, SessionSearchRequest
from clawbus_common.events import subjects
from tests.fakes.telegram_files import picture
from tests.integration.memory.searching import FAKE_MODEL, Memory
from tests.support.harness import API_KEY
from tests.support.openclaw_transcripts import Source


@pytest.fixture
def source(tmp_path):
    return Source(tmp_path, "new")


async def take(gateway, source):
    async with gateway.log() as log:
        return await import_conversations(
            source.save(), LiveConfig(gateway.home).current, log, lambda *_: None
        )


async def test_a_session_goes_on_and_every_command_knows_it(gateway, source, tmp_path):
    key = "agent:main:openresponses-user:ann"
    talk = source.session("openresponses-user:ann")
    talk.turn("the gate code is marzipan", "noted")
    talk.add("reset")
    talk.user(f"my key is {API_KEY}", {"type": "image", "data": b64encode(picture()).decode()})
    talk.assistant(calls=["a"])
    for number in range(200):
        talk.turn(f"question {number}", f"answer {number}")
    await take(gateway, source)

    listed = next(
        row for row in (await gateway.run("sessions", "list", "--json")).json() if row["key"] == key
    )
    assert listed["messages"] >= 404
    assert "marzipan" in (await gateway.run("memory", "search", "marzipan", "--json")).out
    assert gateway.provider.requests == []

    await gateway.ask("and now?", user="ann")
    (request,) = gateway.provider.requests
    assert "question 0" in request and "answer 199" in request and "my key is [redacted]" in request
    assert "marzipan" not in request

    for kind in ("markdown", "openclaw", "events"):
        await gateway.run("export", key, "--format", kind, "--out", tmp_path / kind)
        exported = (tmp_path / kind).read_text()
        assert "marzipan" in exported and "answer 199" in exported
    fork = (await gateway.run("fork", key, "--json")).json()["key"]
    await gateway.ask("in the fork", headers={"x-openclaw-session-key": fork})
    assert "answer 199" in gateway.provider.requests[-1]
    await gateway.assert_replays()

    talk.turn("said in OpenClaw later", "indeed")
    assert "already in use" in (await take(gateway, source)).notes[0]
    await gateway.ask("once more", user="ann")
    assert "and now?" in gateway.provider.requests[-1]

    assert (await gateway.run("forget", key, "--yes")).code == 0
    assert "not brought back" in (await take(gateway, source)).notes[-1]
    assert "marzipan" not in repr(await gateway.records())
    async with gateway.log() as log:
        assert subjects.session(key) not in {blob.owner for blob in await log.blobs.all()}


async def test_a_huge_session_goes_on_with_one_request(gateway, source):
    talk = source.session("openresponses-user:long")
    talk.add("compaction", summary="the old gist", firstKeptEntryId=talk.turn("start", "begun"))
    for number in range(2000):
        talk.turn(f"question {number} " + "很长的问题" * 30, f"answer {number}")
    await take(gateway, source)
    await gateway.ask("next", user="long")
    await gateway.ask("and next", user="Long")
    first, second = gateway.provider.requests
    assert "answer 1999" in first and "the old gist" in first and "question 1000 " not in first
    assert second.messages[: len(first.messages)] == first.messages
    assert len(json.dumps(first.messages, ensure_ascii=False)) < 128_000


async def test_the_owner_and_a_guest_go_on_in_telegram(gateway, channel, bot, source):
    channel.configure(config={"session": {"dmScope": "main"}})
    talk = source.session("main")
    talk.turn("my pin is 1234", "noted", sender="42")
    talk.turn("I like oolong", "good", sender="43")
    await take(gateway, source)
    for person, own, other in ((42, "1234", "oolong"), (43, "oolong", "1234")):
        bot.say(person, "what did I say?")
        await bot.texts(person, 1)
        assert own in gateway.provider.requests[-1] and other not in gateway.provider.requests[-1]


async def test_imported_lines_are_found_but_never_sent_to_a_paid_embedding_model(gateway, source):
    memory = Memory(gateway, **FAKE_MODEL)
    memory.write("memory/birds.md", "The heron nests by the lake.")
    source.agent = memory.agent
    source.session("main").turn("the gate code is quince", "noted")
    await take(gateway, source)
    assert (await memory.indexed()).conversations == 1
    assert memory.embedded() == ["The heron nests by the lake."]
    assert "quince" in (await memory.search("gate code"))[0]["snippet"]


async def test_the_dashboard_shows_the_matching_message_once(gateway, source):
    talk = source.session("openresponses-user:snippets")
    talk.turn("where is the persimmon?", "on the shelf")
    talk.turn("thanks", "welcome")
    await take(gateway, source)
    async with gateway.log() as log:
        for text, snippet in (("persimmon", "where is the persimmon?"), ("snippets", "welcome")):
            (found,) = (await FIND_SESSIONS.call(log, SessionSearchRequest(text=text))).sessions
            assert found.snippet == snippet
