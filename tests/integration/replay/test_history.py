"""`replay`, `prompt`, `export` and `events`, on one session that has a bit of everything."""

import json
from base64 import b64decode
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from PIL import Image

from benchmarks.filled_log import fill
from clawbus_common.events import subjects
from clawbus_common.text.redaction import SHORTEST_SECRET
from tests.fakes.provider import call
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import until
from tests.support.paths import ROOT
from tests.support.telegram_channel import Channel

LOGS = Path(__file__).with_name("logs")
SOURCE = ROOT
HOSTILE = "<img src=x> ![a](https://example.com/a.png)\n```\n# 标题\u2028"
CALLS = {
    "Read the list": call("read", path="list.md"),
    "Ask a helper": call("sessions_spawn", task="Count the items"),
    "Go online": call("exec", command="echo online", needs={"network": True}),
}


def script(request):
    if request.is_summary:
        return "The owner keeps a shopping list."
    if request.is_flush:
        return "NO_REPLY"
    if request.results:
        return "NO_REPLY" if "accepted" in request.results[0] else "Done."
    return CALLS.get(request.text) or f"About that: {request.text}"


@pytest.fixture(scope="module")
async def key(shared_gateway):
    gateway = shared_gateway
    async with FakeTelegram() as telegram:
        channel = Channel(gateway, telegram)
        key = f"agent:main:telegram:{channel.account}:direct:42"
        # As secrets, this machine's paths stay out of the log.
        unused = {"baseUrl": gateway.provider.url, "api": "openai-completions"}
        providers = {
            name: unused | {"apiKey": str(path).removeprefix("/")}
            for name, path in (("home", gateway.home.root), ("source", SOURCE))
        }
        channel.configure(config={"models": {"providers": providers}})
        gateway.provider.script = script
        gateway.workspace.mkdir(exist_ok=True)
        (gateway.workspace / "list.md").write_text("牛奶\nbread\n")

        async def has_had(kind, count):
            records = await gateway.records(subjects.session(key))
            return sum(record.event.type == kind for record in records) >= count

        for said, awaited in (
            ("Read the list", ("turn.ended", 1)),
            ("Ask a helper", ("turn.ended", 3)),
            ("Go online", ("reply.requested", 1)),
            ("/approve", ("turn.ended", 4)),
            ("/compact", ("turn.ended", 5)),
        ):
            channel.bot.say(42, said)
            await until(partial(has_had, *awaited))
        job = ("--every", "1d", "--session", "main", "--to", "telegram:42", "-m", "Water the plants")
        added = (await gateway.run("cron", "add", *job, "--json")).json()
        assert (await gateway.run("cron", "run", added["id"])).code == 0
        await until(lambda: gateway.events("run.ended"))
        gateway.configure()
    return key


async def exported(gateway, key, folder, form="events"):
    out = folder / f"export.{form}"
    result = await gateway.run("export", key, "--out", str(out), "--format", form)
    assert result.code == 0, result.err
    return out


def entries_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


async def test_the_timeline_covers_everything_and_an_export_replays_the_same_with_no_home(
    key, gateway, clawbus, tmp_path, request
):
    (gateway.workspace / "SOUL.md").write_text("Edited since.")
    live = await gateway.run("replay", key, "--strict")
    print(live.out)
    assert (live.code, live.out.count("the log is intact. Today's code decides and prompts the same")) == (
        0,
        2,
    )
    for step in (
        "read ok: 牛奶",
        "Agent main: Count the items",
        "approval.needed",
        "history.compacted",
        "Schedule: ",
    ):
        assert step in live.out
    assert gateway.provider.requests == []

    out = await exported(gateway, key, tmp_path)
    assert out.stat().st_mode & 0o777 == 0o600
    clawbus.env |= {"CLAWBUS_HOME": str(tmp_path / "nowhere"), "TZ": "CST-8"}
    offline = await clawbus.run("replay", "--file", str(out), "--strict")
    assert (offline.code, offline.out) == (0, live.out)
    assert not (tmp_path / "nowhere").exists()

    is_recording = request.config.getoption("--record-log")
    for path in map(str, (gateway.home.root.parent, SOURCE)):
        # A path of a few characters is too short to count as a secret, so record from a longer one.
        if is_recording or len(path.removeprefix("/")) >= SHORTEST_SECRET:
            assert path not in out.read_text()
    if is_recording:
        (LOGS / f"{version('clawbus')}.jsonl").write_bytes(out.read_bytes())


async def test_openclaws_transcript_is_a_chain_with_calls_results_and_the_compaction(key, gateway, tmp_path):
    header, *entries = entries_in(await exported(gateway, key, tmp_path, "openclaw"))
    assert (header["type"], header["version"]) == ("session", 3)
    assert [entry["parentId"] for entry in entries] == [None, *(entry["id"] for entry in entries[:-1])]
    asked, called, result, answer = (entry["message"] for entry in entries[:4])
    assert (asked["role"], asked["content"]) == ("user", [{"type": "text", "text": "Read the list"}])
    assert (called["stopReason"], called["content"][0]["arguments"]) == ("toolUse", {"path": "list.md"})
    assert (result["role"], result["toolCallId"]) == ("toolResult", called["content"][0]["id"])
    assert (answer["content"][0]["text"], answer["usage"]["totalTokens"]) == ("Done.", 15)
    (compaction,) = (entry for entry in entries if entry["type"] == "compaction")
    assert "shopping list" in compaction["summary"] and "replaced by a summary" not in str(entries)


async def test_markdown_keeps_users_text_as_text(gateway, user, tmp_path):
    await gateway.ask(HOSTILE, user=user)
    await gateway.ask("Plain **words**", user=user)
    out = await exported(gateway, f"agent:main:openresponses-user:{user}", tmp_path, "markdown")
    page = MarkdownIt().render(out.read_text())
    assert ("<img" in page, page.count("<h1>"), page.count("&lt;img src=x&gt;")) == (False, 1, 2)
    assert page.count("<strong>words</strong>") == 2


async def test_an_export_holds_large_events_and_pictures(gateway, tmp_path):
    workspace = gateway.new_agent()
    await gateway.ask(HOSTILE + "long " * 15_000, user="big")
    Image.new("RGB", (8, 8), "red").save(workspace / "red.png")
    await gateway.use_tools(("read", {"path": "red.png"}), user="big")
    key = f"agent:{workspace.name.removeprefix('workspace-')}:openresponses-user:big"
    out = await exported(gateway, key, tmp_path)
    (blob,) = (entry for entry in entries_in(out) if entry["type"] == "blob")
    assert Image.open(BytesIO(b64decode(blob["base64"]))).size == (8, 8)
    assert "long " * 15_000 in out.read_text()
    assert (await gateway.run("replay", "--file", str(out), "--strict")).code == 0


async def test_a_failed_export_leaves_the_file_as_it_was(gateway, tmp_path):
    out = tmp_path / "kept.jsonl"
    out.write_text("earlier")
    result = await gateway.run("export", "agent:main:nothing", "--out", str(out))
    assert (result.code, "There is no session" in result.err, out.read_text()) == (1, True, "earlier")


async def test_a_fork_is_shown_and_exported_with_what_it_inherits(gateway, user, tmp_path):
    parent = f"agent:main:openresponses-user:{user}"
    await gateway.ask("before the cut", user=user)
    cut = (await gateway.records(subjects.session(parent)))[-1].seq
    await gateway.ask("after the cut", user=user)
    fork = (await gateway.run("fork", parent, "--at", str(cut), "--json")).json()["key"]
    await gateway.say_live("in the fork", session=fork)

    shown = (await gateway.run("prompt", fork, "--json")).json()
    assert shown["messages"] == gateway.provider.requests[-1].messages
    out = await exported(gateway, fork, tmp_path)
    for source in ([fork], ["--file", str(out)]):
        result = await gateway.run("replay", *source, "--strict")
        assert result.code == 0, result.out
        assert [text in result.out for text in ("before the cut", "after the cut", "in the fork")] == [
            True,
            False,
            True,
        ]


async def test_the_diff_of_a_prompt_explains_a_cache_miss(gateway):
    workspace = gateway.new_agent()
    key = f"agent:{workspace.name.removeprefix('workspace-')}:openresponses-user:diff"
    await gateway.ask("one", user="diff")
    await gateway.ask("two", user="diff")
    warm = (await gateway.run("prompt", key, "--diff")).out
    assert "starts with all 2 earlier messages" in warm and "+ echo: one" in warm and "\n- " not in warm

    with (workspace / "SOUL.md").open("a") as soul:
        soul.write("\nSpeak like a pirate.\n")
    await gateway.ask("three", user="diff")
    cold = (await gateway.run("prompt", key, "--diff")).out
    assert "Message 1 is the first that differs" in cold and "\n+ Speak like a pirate." in cold
    assert (await gateway.run("prompt", key, "--diff", "--json")).json()["diff"]["sharedMessages"] == 0


async def test_events_are_filtered_by_agent_type_trace_and_time(gateway):
    async def events(*filters):
        result = await gateway.run("events", "--json", *filters)
        assert result.code == 0, result.err
        return [json.loads(line) for line in result.out.splitlines()]

    await gateway.ask("for another agent", user="filters")
    agent = gateway.new_agent().name.removeprefix("workspace-")
    for text in ("one", "two", "three"):
        await gateway.ask(text, user="filters")
    one, two, three = await events("--agent", agent, "--type", "model.responded", "--since", "1h")
    assert [each["event"]["text"] for each in (one, two, three)] == ["echo: one", "echo: two", "echo: three"]
    traced = await events("--trace", two["traceId"], "--type", "model", "--type", "turn.ended")
    assert [each["type"] for each in traced] == ["model.requested", "model.responded", "turn.ended"]
    assert await events("--since", two["time"], "--until", two["time"], "--type", "model.*") == [two]
    for option, value, cause in (("--type", "tool.finish", "tool.finished"), ("--since", "soon", "'soon'")):
        result = await gateway.run("events", option, value)
        assert (result.code, cause in result.err) == (1, True)


@pytest.mark.damages_log
async def test_an_unreadable_event_is_one_sessions_damage(clawbus):
    await clawbus.start_broker()
    async with clawbus.log() as log:
        keys = await fill(log, 30, 2)
        seq = (await log.jetstream.publish(subjects.session(keys[0]), b"{}")).seq
    result = await clawbus.run("replay", "--all", "--json")
    damage = {each["key"]: each["damage"] for each in json.loads(result.out)}
    assert (result.code, f"event {seq}" in damage[keys[0]], damage[keys[1]]) == (1, True, None)
