"""What each release stored still opens, replays and goes on. `record.py` made the folders beside this file.

No test here depends on the date. In a recording, each time limit is either fifty years long (the approval,
its turn and the repeating jobs) or a minute long and so over for good (a reminder and a sub-agent's limit).
"""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from tests.fakes.provider import call
from tests.support.harness import home_with_provider, until
from tests.system.stored_data import scenario
from tests.system.stored_data.scenario import GROUP, GUEST, MAIN, MEMBER, MENTION, NOTES, OWNER, SECRET

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/facts.json"))
FIRST_NEW_ID = 5000
"""Telegram's updates and messages go on counting after those of the recording."""


class OldHome:
    """Today's gateway, running in what a release stored."""

    def __init__(self, clawbus, bot, release):
        self.clawbus, self.bot = clawbus, bot
        self.facts = json.loads((release / "facts.json").read_text(encoding="utf-8"))

    async def json(self, *command):
        return (await self.clawbus.run(*command, "--json")).json()

    def requests_with(self, words):
        return [request for request in self.clawbus.provider.requests if words in request.text]

    async def request_with(self, words):
        """The first model request whose latest message has these words."""
        return (await until(lambda: self.requests_with(words)))[0]

    async def ask(self, key, text):
        """Writes to a session over HTTP, and returns the request that the model got."""
        await self.clawbus.ask(text, headers={"x-openclaw-session-key": key})
        return await self.request_with(text)

    def say(self, chat, text, sender=None):
        text = f"{MENTION} {text}" if chat == GROUP else text
        self.bot.say(chat, text, sender=sender, message_id=self.bot.next_update_id)

    def sent_with(self, words):
        return [sent for sent in self.bot.sent if words in sent.text]

    async def chats_told(self, words):
        """The chat of each message with these words, once there is one."""
        return [sent.chat for sent in await until(lambda: self.sent_with(words))]


async def model(request):
    if request.text.endswith("Count every bee"):
        await asyncio.Event().wait()
    if request.text.endswith("Remove the agenda"):
        if request.results:
            return f"Removing gave: {request.results[0]}"
        return call("cron", action="remove", id="agenda")
    return scenario.answer(request)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module", params=["home", "backup"])
async def old(request, release, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    async with home_with_provider(folder) as clawbus, scenario.Telegram() as telegram:
        bot = telegram.add_bot(FIRST_NEW_ID)
        for chat in (OWNER, GUEST, GROUP):
            bot.meet(chat)
        clawbus.provider.script = model
        clawbus.env |= scenario.variables(clawbus.port, clawbus.provider, telegram, bot)
        shutil.rmtree(clawbus.home.root)
        if request.param == "home":
            shutil.unpack_archive(release / "home.tar.gz", folder, filter="tar")
        else:
            (await clawbus.run("restore", str(release / "backup.tar.gz"), "--json")).json()
        await clawbus.start()
        yield OldHome(clawbus, bot, release)
        print(clawbus.output)
        assert "Traceback" not in clawbus.output
        assert clawbus.provider.faults == []
        await clawbus.end_with_replay()


async def test_every_session_replays(old):
    verdicts = await old.json("replay", "--all", "--strict")
    assert {each["key"] for each in verdicts} >= {each["key"] for each in old.facts["sessions list"]}
    assert [each["key"] for each in verdicts if each["redacted"]] == [scenario.BORROWER]


async def test_an_export_replays_with_no_gateway(release, clawbus):
    result = await clawbus.run("replay", "--file", str(release / "export.jsonl"), "--strict", "--json")
    agents = sorted(each["key"].split(":")[1] for each in result.json())
    assert agents == ["editor", "main", "main", "writer"]


def picked(rows, *names):
    return {tuple(row[name] for name in names) for row in rows}


async def test_all_that_the_release_listed_is_listed(old):
    sessions, recorded = await old.json("sessions", "list"), old.facts["sessions list"]
    lasting = ("key", "agentId", "audience", "createdAt", "firstSeq", "parent", "forkedAt")
    assert picked(sessions, *lasting) >= picked(recorded, *lasting)
    # The tests talk only to main, so the other agents' counts and costs are as they were.
    assert [each for each in sessions if each["agentId"] != "main"] == [
        each for each in recorded if each["agentId"] != "main"
    ]
    cost = await old.json("cost", "--since", old.facts["cost"]["byDay"][0]["name"])
    assert cost["byAgent"][1:] == old.facts["cost"]["byAgent"][1:]
    assert await old.json("memory", "history") == old.facts["memory history"]
    assert scenario.DEVICE in (await old.clawbus.run("devices", "list")).out


async def test_the_forgotten_text_is_nowhere(old):
    request = await old.ask(scenario.BORROWER, "What did it say?")
    assert "Read my diary" in request.said and SECRET not in request
    assert (await old.ask(scenario.FORGOTTEN, "A new page")).said == ["A new page"]
    files = [file for file in old.clawbus.home.root.rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []


async def test_a_session_and_its_fork_go_on_with_their_own_history(old):
    parent, fork = await old.ask(MAIN, "Back again"), await old.ask(old.facts["fork"], "Back in the fork")
    for request in (parent, fork):
        assert request.model == "spare"
        for earlier in (
            NOTES[OWNER],
            "About that: ",
            "Count the hives",
            "Suggest a title",
            "pipeline article",
        ):
            assert earlier in request
    assert ("Only in the parent" in parent, "Only in the fork" in parent) == (True, False)
    assert ("Only in the parent" in fork, "Only in the fork" in fork) == (False, True)


async def test_a_summary_and_a_history_that_a_client_sent_are_still_in_the_prompt(old):
    summarised = await old.ask("agent:main:openresponses-user:letter", "After the summary")
    assert "They spoke of a long letter." in summarised
    resent = await old.ask("agent:main:openai-user:client", "After the client")
    assert resent.said == ["Hello", "A client's own history", "After the client"]


async def test_a_paired_guest_is_answered_and_the_turn_sees_what_a_schedule_sent(old):
    old.say(GUEST, "Which kettle?")
    assert await old.chats_told("Which kettle?") == [GUEST]
    request = await old.request_with("Which kettle?")
    assert any("The kettle is on" in said for said in request.said)


async def test_a_groups_next_turn_sees_what_was_overheard_once(old):
    for text in ("Any plans?", "And then?"):
        old.say(GROUP, text, MEMBER)
        assert await old.chats_told(text) == [GROUP]
        said = "\n".join((await old.request_with(text)).said)
        assert (said.count("Has anyone seen the key?"), said.count(scenario.OVERHEARD)) == (1, 1)


async def test_each_job_runs_for_the_chat_that_reads_it_and_keeps_its_creator(old):
    jobs, recorded = await old.json("cron", "list"), old.facts["cron list"]
    lasting = ("id", "name", "kind", "message", "schedule", "tz", "agentId", "to", "nextRunAt", "paused")
    assert picked(jobs, *lasting) >= picked(recorded, *lasting)

    # The owner added "greeting". In 0.1.0 it had the owner's memory, and now it has the group's.
    for job in recorded:
        chat = {"tea": GUEST, "agenda": GROUP, "hives": OWNER, "greeting": GROUP}[job["name"]]
        await old.json("cron", "run", job["id"])
        assert await old.chats_told(job["message"]) == [chat]
        request = await old.request_with(job["message"])
        assert [audience for audience, note in NOTES.items() if note in request] == [chat]

    for sender, is_removed in ((MEMBER, False), (GUEST, True)):
        earlier = len(old.sent_with("Removing gave"))
        old.say(GROUP, "Remove the agenda", sender)
        await until(lambda earlier=earlier: old.sent_with("Removing gave")[earlier:])
        assert (("agenda",) not in picked(await old.json("cron", "list"), "name")) == is_removed


async def test_what_fell_due_in_the_meantime_happens_once(old):
    assert await old.chats_told("Pay the rent") == [OWNER]
    notice = await old.request_with("subagents.runTimeoutSeconds")
    assert "Ask a stuck helper" in notice.said
    assert len(old.requests_with("subagents.runTimeoutSeconds")) == 1


async def test_the_approval_is_answered_and_then_the_report_behind_it_arrives(old):
    old.say(OWNER, f"/approve {old.facts['approval']}")
    assert await old.chats_told("Twelve kilos.") == [OWNER]
    (report,) = old.requests_with("Twelve kilos.")
    assert "approved-42" in report


async def test_nothing_that_was_done_is_done_again(old):
    await old.bot.polling()
    for answered in ("The kettle is on", "A parcel", "/approve"):
        assert [sent for sent in old.sent_with(answered) if "Which kettle?" not in sent.text] == []
    for asked in ("Note that", "Count the hives", "Weigh the honey", "Suggest a title", "A parcel"):
        assert [each for each in old.requests_with(asked) if "Twelve kilos." not in each.text] == []
