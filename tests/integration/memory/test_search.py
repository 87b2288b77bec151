"""Keyword search, and who may find what."""

import os
import shutil

import pytest

from clawbus_common.access import audiences
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.search import CONVERSATION_LINES, ConversationLinesRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Audience
from tests.fakes.provider import call
from tests.integration.memory.searching import Memory
from tests.support.harness import until

GUEST = Audience(kind="person", id="telegram:7")
TRIP = "下周三去杭州出差，顺便把nginx证书续期"
FILLER = "".join(f"Entry {number} is about topic{number}.\n" for number in range(1200))


@pytest.fixture
def memory(gateway):
    return Memory(gateway)


@pytest.mark.parametrize("filler", ["", FILLER], ids=["few lines", "through the full-text index"])
async def test_chinese_and_english_words_find_a_mixed_note(memory, filler):
    memory.write("memory/2026-03-14.md", f"# 日记\n\n\n{TRIP}\n")
    memory.write("memory/other.md", f"晚饭吃了面条\n{filler}")
    await memory.indexed()
    assert any(memory.store.glob("*/terms/rows.lance/_indices/*")) or not filler
    for query in ("杭州", "nginx", "出差 杭州", "杭州的出差安排", "ＮＧＩＮＸ", '"nginx" OR (\'*'):
        found = (await memory.search(query))[0]
        assert 0.35 < found.pop("score") <= 1
        expected = {"path": "memory/2026-03-14.md", "startLine": 4, "endLine": 4, "date": "2026-03-14"}
        assert found == expected | {"snippet": TRIP}
    assert await memory.search("volcano") == []


async def test_an_edit_a_rename_and_a_deletion_show(memory):
    note = memory.write("memory/a.md", "The boat is called Petrel.")
    assert await memory.paths("petrel") == ["memory/a.md"]
    note.write_text("The boat is called Fulmar.")
    await until(lambda: memory.paths("fulmar"))
    assert await memory.paths("petrel") == []
    note = note.rename(note.with_name("新 名字.md"))

    async def only(*paths):
        return tuple(await memory.paths("fulmar")) == paths

    await until(lambda: only("memory/新 名字.md"))
    note.unlink()
    await until(only)


async def test_a_note_as_windows_saves_it_gives_the_same_results(memory):
    text = f"# 2026-01-05\n\n- {TRIP}\n- Renew the lease.\n"
    memory.write("memory/a.md", text)
    clean = await memory.search("杭州 lease")
    memory.write("memory/a.md", "\ufeff" + text.replace("\n", "\r\n"))
    await memory.indexed()
    assert clean and await memory.search("杭州 lease") == clean


async def test_unusable_files_are_skipped_and_named(memory, tmp_path):
    memory.write("memory/good.md", "walrus")
    memory.write("memory/binary.md", b"walrus\0\1")
    memory.write("memory/gbk.md", "walrus 海象".encode("gbk"))
    memory.write("memory/huge.md", "walrus\n" * 1_300_000)
    (memory.workspace / "memory/link.md").symlink_to(memory.write("outside.md", "walrus", tmp_path))
    (memory.workspace / "memory/folder").symlink_to(tmp_path)
    os.mkfifo(memory.workspace / "memory/pipe.md")
    (status,) = (await memory.command("index", "--json")).json()
    skipped = {each["path"].removeprefix("memory/") for each in status["skipped"]}
    assert skipped == {"binary.md", "gbk.md", "huge.md", "link.md", "folder", "pipe.md"}
    assert "Skipped memory/gbk.md: It is not UTF-8" in (await memory.command("status")).out
    assert await memory.paths("walrus") == ["memory/good.md"]
    assert "memory/good.md:1-1" in (await memory.command("search", "walrus")).out


async def test_of_two_notes_that_conflict_the_newer_comes_first(memory):
    memory.write(
        "memory/2019-01-01.md", "The staging database port is 5432.\n\n\nThe Alpha deadline is in May."
    )
    memory.write(
        "memory/2026-01-01.md",
        "After the long outage we moved the staging database to 6543.\n\n\nThe Beta deadline is in June.",
    )
    results = await memory.search("staging database port")
    assert [found["date"] for found in results[:2]] == ["2026-01-01", "2019-01-01"]
    assert results[0]["score"] >= results[1]["score"]
    assert (await memory.search("Alpha deadline"))[0]["date"] == "2019-01-01"


async def test_each_audience_and_agent_finds_only_its_own(memory, gateway):
    config = LiveConfig(gateway.home).current
    guests = audiences.folders_for(config, gateway.home, config.agents.default, GUEST).workspace
    memory.write("MEMORY.md", "The owner's quokka.")
    memory.write("memory/mine.md", "The guest's quokka.", guests)
    private = memory.write("memory/private.md", "Another agent's quokka.", gateway.workspace)
    shared = memory.write("memory/shared/all.md", "Everyone's quokka.", gateway.workspace).parent
    (shared / "planted.md").symlink_to(private)
    try:
        await memory.indexed()
        assert sorted(await memory.paths("quokka")) == ["MEMORY.md", "memory/shared/all.md"]
        assert [found.snippet for found in await memory.ask("quokka", GUEST)] == ["The guest's quokka."]
        writers = {found["path"] for found in await memory.search("quokka", agentId="main")}
        assert writers == {"memory/private.md", "memory/shared/all.md"}
    finally:
        shutil.rmtree(shared)
        private.unlink()


async def test_conversations_are_found_and_read_by_their_audience_alone(memory, gateway):
    gateway.provider.play(call("read", path="ocelot.md"), "Noted.\nA fine name.")
    await gateway.ask("My ocelot is called Biscuit.", user="pets")
    await gateway.ask("/status", user="pets")
    await gateway.ask("What is my ocelot called?", user="pets")
    key = f"agent:{memory.agent}:openresponses-user:pets"
    found = await memory.ask("What is my ocelot called?", session_key=key)
    assert (found[0].path, found[0].source) == (f"conversations/{key}", subjects.session(key))
    assert found[0].snippet.startswith("User: My ocelot is called Biscuit.")
    assert not any("What is" in each.snippet for each in found)
    assert await memory.ask("ocelot", GUEST) == await memory.ask("ocelot Biscuit", unasked=True) == ()
    async with gateway.log() as log:
        wanted = ConversationLinesRequest(
            agent_id=memory.agent, audience=OWNER, path=found[0].path, first=2, count=3
        )
        lines = await CONVERSATION_LINES.call(log, wanted)
        assert lines.text == "Assistant: Noted.\nA fine name.\nUser: What is my ocelot called?"
        for other in ({"audience": GUEST}, {"agent_id": "main"}):
            with pytest.raises(ClawbusError, match="does not exist"):
                await CONVERSATION_LINES.call(log, wanted.model_copy(update=other))


async def test_recall_gives_only_notes_that_clearly_fit_and_are_not_in_the_prompt(memory):
    memory.write("MEMORY.md", "The wifi password is plum.\n" + "-\n" * 8000 + "The garage code is 4471.\n")
    memory.write("memory/a.md", f"Hi, thanks for today.\nMy dentist is Dr Wu, on Elm Street.\n{TRIP}\n")
    memory.write(audiences.summary_name("key", "2026-01-01"), "We spoke of the dentist.")
    await memory.indexed()
    assert await memory.recalled("Who is my dentist again?") == ["My dentist is Dr Wu, on Elm Street."]
    assert await memory.recalled("我什么时候去杭州出差？") == [TRIP]
    assert await memory.recalled("What is the garage code?") == ["The garage code is 4471."]
    for text in (
        "hi",
        "thanks",
        "谢谢",
        "wifi password",
        "Write a poem about a street in Paris",
        "今天天气怎么样",
    ):
        assert await memory.recalled(text) == [], text
    assert subjects.session("key") in {found.source for found in await memory.ask("dentist")}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"query": " "}, "query"),
        ({"query": "x" * 10_001}, "10000"),
        ({"query": "x", "maxResults": 0}, "maxResults"),
        ({"query": "x", "agentId": "nobody"}, "no agent 'nobody'"),
        ([], "body"),
    ],
)
async def test_a_bad_request_is_told_its_fault(gateway, body, named):
    response = await gateway.http.post("/api/memory/search", json=body)
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]


async def test_search_needs_the_token_and_can_be_switched_off(gateway):
    memory = Memory(gateway, enabled=False)
    memory.write("memory/a.md", "heron")
    post = gateway.http.post
    assert (await post("/api/memory/search", json={}, headers={"Authorization": ""})).status_code == 401
    assert "memorySearch.enabled" in (await post("/api/memory/search", json={"query": "heron"})).text
    assert await memory.recalled("heron") == []
