"""Conversations from OpenClaw, as the log has them after an import."""

import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest

from clawbus.openclaw_import.conversations import import_conversations
from clawbus.openclaw_import.transcripts.parser import NO_RESULT
from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.state import State
from tests.fakes.telegram_files import picture
from tests.support.bare_broker import stored_log
from tests.support.openclaw_transcripts import START, Source


@pytest.fixture(params=["old", "new"])
def source(request, tmp_path):
    return Source(tmp_path / "open claw 旧", request.param)


class Target:
    def __init__(self, config, log):
        self.config, self.log = config, log

    async def take(self, source):
        return await import_conversations(source.save(), self.config, self.log, lambda *_: None)

    async def records(self, rest):
        return [record async for record in self.log.read(subjects.session(f"agent:main:{rest}"))]

    async def stored(self, rest):
        return [message.text for record in await self.records(rest) for message in record.event.new]

    async def state(self, rest):
        state = State()
        for record in await self.records(rest):
            state = evolve(state, record)
        return state

    async def context(self, rest):
        return [entry.event.text for entry in (await self.state(rest)).history]


@pytest.fixture
async def target(clawbus, tmp_path):
    clawbus.configure(
        commands={"ownerAllowFrom": ["telegram:42"]},
        session={"dmScope": "main", "identityLinks": {"Mei": ["telegram:50"]}},
    )
    async with stored_log(tmp_path / "store") as log:
        yield Target(LiveConfig(clawbus.home).current, log)


async def test_a_session_goes_on_from_its_active_branch_and_its_last_summary(source, target):
    source.session("main").turn("before the reset", "old answer", sender="42")
    talk = source.session("main")
    talk.turn("summarised", "gone")
    kept = talk.turn("kept", "长" * 500)
    talk.add("compaction", summary="the gist", firstKeptEntryId=kept)
    fork = talk.last
    talk.user("abandoned")
    talk.last = fork
    talk.user("look")
    talk.assistant(calls=["a", "b"])
    talk.result("b", "found b")
    talk.turn("still there?", "yes")
    talk.assistant("yes", provider="openclaw", model="delivery-mirror")

    report = await target.take(source)

    summary, *rest = await target.context("main")
    assert summary.endswith("the gist")
    assert rest == ["kept", "长" * 500, "look", "", NO_RESULT, "found b", "still there?", "yes"]
    assert (await target.stored("main"))[:4] == ["before the reset", "old answer", "summarised", "gone"]
    assert "abandoned" not in await target.stored("main")
    assert (report.sessions, report.messages, report.problems) == (1, 11, [])
    assert (await target.state("main")).history[1].event.heading == "Sun 2026-03-01 16:03 CST"
    assert (await target.records("main"))[-1].time.date() == START.date()


async def test_a_reset_entry_ends_the_context(source, target):
    talk = source.session("main")
    talk.turn("earlier", "answer")
    await target.take(source)
    talk.add("reset", reason="new")
    await target.take(source)
    assert (await target.context("main"), await target.stored("main")) == ([], ["earlier", "answer"])


async def test_each_kind_of_key_gets_its_audience(source, target):
    audiences = {
        "main": "owner",
        "openresponses-user:group:7": "owner",
        "cron:daily": "owner",
        "telegram:direct:42": "owner",
        "telegram:direct:43": "person:telegram:43",
        "telegram:worker:direct:44": "person:telegram:44",
        "direct:45": "person:telegram:45",
        "direct:mei": "person:Mei",
        "discord:direct:42": "person:discord:42",
        "telegram:group:-100": "group:telegram:-100",
        "telegram:group:-100:topic:7": "group:telegram:-100",
        "subagent:orphan": "person:openclaw:unknown",
    }
    for rest in [*audiences, "telegram:group:-200:topic:1", "telegram:dm:46"]:
        source.session(rest).turn("hello", "hi")
    source.session("subagent:child", spawnedBy="agent:main:telegram:direct:43").turn("task", "done")
    audiences |= {
        "subagent:child": "person:telegram:43",
        "telegram:group:-200": "group:telegram:-200",
        "telegram:direct:46": "person:telegram:46",
    }
    await target.take(source)
    assert {rest: str((await target.state(rest)).audience) for rest in audiences} == audiences


async def test_a_guest_in_the_main_session_takes_only_their_own_chat_along(source, target):
    talk = source.session("main")
    talk.turn("my pin is 1234", "noted", sender="42")
    talk.user("any news?", sender="43")
    talk.assistant(calls=["a"])
    talk.result("a", "the owner's diary")
    talk.assistant("none for you")
    talk.assistant("your tax report is ready")
    talk.user("and my salary?", sender="42")
    talk.turn("hello?", "it is 9000", sender="43")

    report = await target.take(source)

    assert await target.context("telegram:direct:43") == ["any news?", "none for you", "hello?"]
    assert str((await target.state("telegram:direct:43")).audience) == "person:telegram:43"
    owners = ["my pin is 1234", "noted", "your tax report is ready", "and my salary?", "it is 9000"]
    assert await target.context("main") == owners
    assert "agent:main:telegram:direct:43" in report.notes[0]


async def test_a_guest_takes_none_of_the_main_sessions_reminders_along(tmp_path, target):
    source = Source(tmp_path / "source", "old")
    talk = source.session("main")
    talk.turn("hello", "hi", sender="43")
    talk.rows[1] = talk.rows[1].replace(
        "Conversation info", "System: [08:00] pin 1234\\n\\nConversation info"
    )
    await target.take(source)
    assert await target.context("telegram:direct:43") == ["hello", "hi"]


@pytest.mark.parametrize(("other", "audience"), [("42", "owner"), ("43", "person:openclaw:unknown")])
async def test_a_reset_transcript_of_no_chat_is_the_owners_only_if_nobody_else_is_there(
    tmp_path, target, other, audience
):
    source = Source(tmp_path / "source", "old")
    unnamed = source.session(f"telegram:direct:{other}")
    unnamed.turn("whose is this?", "who knows")
    source.session(f"telegram:direct:{other}").turn("today", "now")
    source.session("main").turn("typed in the page", "yes", sender="openclaw-control-ui")
    source.session("main")
    await target.take(source)
    assert {str(r.origin.audience) for r in await target.records(f"archive:{unnamed.id}")} == {audience}
    assert await target.stored("main") == ["typed in the page", "yes"]


async def test_a_sessions_own_model_is_named(source, target):
    source.session("main", providerOverride="fake", modelOverride="spare").turn("one", "1")
    source.session("cron:a", modelOverride="spare", modelOverrideSource="auto").turn("two", "2")
    (note,) = (await target.take(source)).notes
    assert note.endswith(": agent:main:main (fake/spare).")


@pytest.mark.parametrize("label", ["Family id:-100", "group:-100"])
async def test_a_groups_reset_transcript_stays_the_groups(source, target, label):
    about = {"sender": "43", "is_group_chat": True, "conversation_label": label}
    source.session("telegram:group:-100").turn("last week", "then", **about)
    source.session("telegram:group:-100").turn("today", "now", **about)
    assert (await target.take(source)).sessions == 1
    assert await target.stored("telegram:group:-100") == ["last week", "then", "today", "now"]
    assert await target.context("telegram:group:-100") == ["today", "now"]


async def test_a_second_run_adds_only_what_is_new(source, target):
    talk = source.session("main")
    talk.turn("one", "1")
    dry = await import_conversations(source.save(), target.config, None, lambda *_: None)
    assert dry == await target.take(source)
    head = await target.log.head()
    assert (await target.take(source)).messages == 0
    assert await target.log.head() == head

    talk.turn("two", "2")
    assert (await target.take(source)).messages == 2
    assert await target.context("main") == ["one", "1", "two", "2"]
    source.session("main").turn("three", "3")
    assert (await target.take(source)).messages == 2
    assert await target.context("main") == ["three", "3"]
    assert await target.stored("main") == ["one", "1", "two", "2", "three", "3"]


async def test_an_interrupted_run_can_be_repeated(source, target, monkeypatch):
    talk = source.session("main")
    said = [f"{number} {'x' * 2000}" for number in range(700)]
    for question, answer in zip(said[::2], said[1::2], strict=True):
        talk.turn(question, answer)
    append = target.log.append

    async def append_and_fail(*arguments, **options):
        if (await append(*arguments, **options)).seq == 3:
            raise TimeoutError
        return await target.log.last(arguments[0])

    monkeypatch.setattr(target.log, "append", append_and_fail)
    with pytest.raises(TimeoutError):
        await target.take(source)
    await target.take(source)
    assert await target.stored("main") == said
    assert (await target.context("main"))[-1] == said[-1]


async def test_damage_is_named_and_the_rest_kept(source, target):
    talk = source.session("main")
    talk.user(
        "first \ud83d",
        {"type": "image", "data": "AAAA"},
        {"type": "image", "data": b64encode(picture()).decode()},
    )
    talk.assistant(calls=["a"])
    talk.rows[-1] = talk.rows[-1][:50]
    talk.result("a", "found")
    talk.add("message", message=7)
    talk.assistant("last")

    report = await target.take(source)

    word = "line" if source.generation == "old" else "row"
    bad_picture, *rows = report.problems
    assert "picture" in bad_picture
    assert [row.rpartition(", " + word)[2] for row in rows] == [
        f" {n} is damaged, and left out." for n in (3, 5)
    ]
    assert await target.stored("main") == ["first ?", "[A result of read] found", "last"]
    (image,) = (await target.records("main"))[0].event.images
    assert await target.log.blobs.get(image.blob) == picture()


async def test_rows_in_a_wal_file_are_read_and_the_folder_stays_as_it_was(tmp_path, target):
    source = Source(tmp_path / "source", "new")
    source.session("main").turn("question", "lost")
    (file,) = source.save().rglob("*.sqlite")
    with closing(sqlite3.connect(file)) as running:
        running.execute("PRAGMA journal_mode = WAL")
        with running:
            running.execute("UPDATE transcript_events SET event_json = replace(event_json, 'lost', 'fresh')")
            running.execute(
                "INSERT INTO transcript_events SELECT session_id, 9, NULL, x'28b52f' FROM session_windows"
            )
        before = {each.name: each.read_bytes() for each in file.parent.iterdir()}
        report = await import_conversations(source.root, target.config, target.log, lambda *_: None)
        assert {each.name: each.read_bytes() for each in file.parent.iterdir()} == before
    assert await target.context("main") == ["question", "fresh"]
    assert "row 9 is damaged" in report.problems[0]


async def test_the_conversations_in_a_folder_named_after_an_agent_are_that_agents(source, target):
    source.session("main").turn("main's own", "answer")
    other = Source(source.root, source.generation)
    other.agent = "main-agent"
    other.session("openresponses-user:ann").turn("in the other folder", "answered there")
    other.save()

    await target.take(source)

    assert await target.context("main") == ["main's own", "answer"]
    assert await target.context("openresponses-user:ann") == ["in the other folder", "answered there"]
