"""Forgetting, in a whole gateway."""

import asyncio
import io
import os
import re

from PIL import Image

from clawbus_common.access.audiences import summary_name
from clawbus_common.bus.blobs import overwrite
from clawbus_common.contracts.memory import ForgetSessionRequest, forget_session
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.messages import parent_of
from clawbus_common.events.provenance import REDACTED
from tests.fakes.provider import Reply, call, echo
from tests.integration.memory.disk import holding, new_marker
from tests.support.commands import working_in
from tests.support.harness import CLAWBUS, until
from tests.support.telegram_channel import Channel


def key_of(user, workspace=None):
    return f"agent:{workspace.name.removeprefix('workspace-') if workspace else 'main'}:openresponses-user:{user}"


async def forget(clawbus, key):
    async with clawbus.log() as log:
        return await forget_session(log, ForgetSessionRequest(key=key))


def summarise(workspace, key, text):
    file = workspace / summary_name(key, "2026-03-01")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


async def test_nothing_of_a_session_stays_on_disk_but_the_files_it_wrote(gateway, user, tmp_path):
    workspace, home, marker = gateway.new_agent(), gateway.home.root, new_marker()
    key, other = key_of(user, workspace), new_marker()
    await gateway.ask(other, user=f"{user}-other")
    await gateway.ask(f"{marker} 秘密", user=user, headers={"Idempotency-Key": user})
    Image.frombytes("RGB", (300, 300), os.urandom(270_000)).save(picture := io.BytesIO(), "PNG")
    (workspace / "photo.png").write_bytes(picture.getvalue())
    pixels = picture.getvalue()[5000:5040]
    await gateway.use_tools(
        ("read", {"path": "photo.png"}),
        ("write", {"path": "memory/笔 记.md", "content": "a note"}),
        ("edit", {"path": "AGENTS.md", "oldText": "not there", "newText": marker}),
        ("exec", {"command": f"echo {marker}; echo > ready; exec sleep 90", "background": True}),
        user=user,
    )
    (workspace / "photo.png").unlink()
    await until((workspace / "ready").exists)
    (sleeper,) = working_in(workspace)
    gateway.provider.play(marker + " word" * 14_000)
    await gateway.ask(marker + " word" * 14_000, user=user)
    gateway.provider.play(call("exec", command=f"echo {marker}", needs={"folders": [str(tmp_path)]}))
    code = re.search(r"/approve (\w+)", await gateway.ask("go", user=user))[1]
    summarise(workspace, key, marker)
    assert (await gateway.run("memory", "index")).code == 0
    others_summary = summarise(workspace, key_of(f"{user}-other", workspace), other)
    assert key in (await gateway.run("sessions", "list")).out
    assert {path.split("/")[0] for path in holding(home, marker)} >= {"log", "projections", "run"}
    assert holding(home, pixels)

    refused = await gateway.run("forget", key)
    assert refused.code == 1 and "--yes" in refused.err and await gateway.records(subjects.approval(code))
    result = await gateway.run("forget", key, "--yes", "--json")
    assert result.json() == {"sessions": [key], "files": [str(workspace / "memory/笔 记.md")]}

    assert (workspace / "memory/笔 记.md").read_text() == "a note"
    assert holding(home, marker) == holding(home, pixels) == set()
    await until(lambda: not sleeper.is_running(), timeout=20)
    assert others_summary.exists() and holding(home / "log", other)
    assert [r.event.type for r in await gateway.records(subjects.approval(code))] == ["erased"]
    assert key not in [each["key"] for each in (await gateway.run("sessions", "list", "--json")).json()]
    for command in (("prompt", key), ("forget", key, "--yes")):
        assert "There is no session" in (await gateway.run(*command)).err
    repeat = await gateway.post(f"{marker} 秘密", user=user, headers={"Idempotency-Key": user})
    assert repeat.status_code == 409

    assert await gateway.ask("hello", user=user) == "echo: hello"
    assert gateway.provider.requests[-1].said == ["hello"]
    assert holding(home, marker) == set()
    await gateway.assert_replays()


async def test_a_running_turn_ends_and_those_who_wait_are_told(gateway, user):
    marker = new_marker()

    async def never(_):
        await asyncio.Event().wait()

    gateway.provider.script = never
    first = asyncio.create_task(gateway.post(marker, user=user))
    await until(lambda: gateway.provider.requests)
    second = asyncio.create_task(gateway.post(f"{marker} again", user=user))

    async def both_accepted():
        return sum(marker in event.text for event in await gateway.events("message.accepted")) == 2

    await until(both_accepted)
    await forget(gateway, key_of(user))
    for response in await asyncio.gather(first, second):
        assert response.status_code == 409 and "erased" in response.text
    assert holding(gateway.home.root, marker) == set()
    gateway.provider.script = echo
    for _ in range(2):
        assert await gateway.ask("hello", user=user) == "echo: hello"
        assert gateway.provider.requests[-1].said == ["hello"]
        await forget(gateway, key_of(user))


async def test_a_parent_hears_of_a_forgotten_child_and_a_forgotten_parent_takes_its_children(gateway, user):
    marker, result = new_marker(), new_marker()

    async def script(request):
        if "hired you" in request.system:
            return result if request.text == marker else await asyncio.Event().wait()
        if request.text.startswith("hire "):
            return "Started." if request.results else call("sessions_spawn", task=request.text[5:])
        return echo(request)

    gateway.provider.script = script
    assert result in await gateway.ask(f"hire {marker}", user=user)
    asking = asyncio.create_task(gateway.ask("hire a sleeper", user=user))
    await until(lambda: any(request.text == "a sleeper" for request in gateway.provider.requests))
    first, second = (
        e.session_key for e in await gateway.events("message.accepted") if parent_of(e) == key_of(user)
    )
    assert (await forget(gateway, second)).sessions == (second,)
    assert "erased" in await asking
    await gateway.assert_replays()
    assert (await forget(gateway, key_of(user))).sessions == (key_of(user), first)
    assert holding(gateway.home.root, marker) == holding(gateway.home.root, result) == set()


async def test_a_quoting_session_loses_the_text_and_its_summary_of_it_and_goes_on(gateway, user):
    workspace, marker = gateway.new_agent(), new_marker()
    source, quoter = key_of(f"{user}-source", workspace), key_of(user, workspace)
    await gateway.ask("hello", user=f"{user}-source")
    summary = summarise(workspace, source, f"{marker} " + "and so on " * 200)
    assert marker in (await gateway.use_tools(("read", {"path": str(summary)}), user=user))[0]
    read_at = (await gateway.records(subjects.session(quoter)))[-1].seq
    gateway.provider.script = lambda request: f"We read {marker}." if request.is_summary else "Fine."
    assert "Compacted" in await gateway.ask("/compact", user=user)
    await gateway.ask("mine to keep", user=user)
    assert marker in gateway.provider.requests[-1]

    await forget(gateway, source)
    assert holding(gateway.home.root, marker) == set()
    await gateway.ask("and now?", user=user)
    assert REDACTED in gateway.provider.requests[-1]
    assert marker not in gateway.provider.requests[-1] and "mine to keep" in gateway.provider.requests[-1]

    earlier = (await gateway.run("prompt", quoter, "--at", str(read_at), "--json")).json()
    assert earlier["redacted"] and earlier["messages"][-1]["content"] == REDACTED
    assert "redacted" not in (await gateway.run("prompt", quoter, "--json")).json()
    replay = await gateway.run("replay", quoter, "--strict")
    assert replay.code == 0 and "(4 redacted), and the log is intact" in replay.out


async def test_a_cut_copy_of_quoted_text_is_erased_too(gateway, user):
    models = [
        {"id": "main", "contextWindow": 128_000},
        {"id": "spare", "contextWindow": 8000, "maxTokens": 500},
    ]
    workspace, marker = (
        gateway.new_agent(config={"models": {"providers": {"fake": {"models": models}}}}),
        new_marker(),
    )
    await gateway.ask("hello", user=f"{user}-source")
    summary = summarise(workspace, key_of(f"{user}-source", workspace), f"{marker} and so on\n" * 900)
    gateway.provider.play(Reply(calls=[("read", {"path": str(summary)})]), "Read.")
    await gateway.ask("read it", user=user)
    await gateway.ask("go on", user=user, headers={"x-openclaw-model": "fake/spare"})
    session = await gateway.records(subjects.session(key_of(user, workspace)))
    assert any(r.event.type == "model.requested" and marker in str(r.event) for r in session)

    await forget(gateway, key_of(f"{user}-source", workspace))
    assert holding(gateway.home.root, marker) == set()
    assert await gateway.ask("still there?", user=user) == "echo: still there?"
    await gateway.assert_replays()


async def test_a_telegram_chat_keeps_its_other_session_and_goes_on_without_repeats(channel, bot):
    gateway, marker, kept = channel.clawbus, new_marker(), new_marker()
    channel.configure(config={"session": {"dmScope": "per-peer"}})
    await channel.exchange(43, kept)
    channel.configure()
    await channel.exchange(43, marker)
    await channel.outcomes(43, 2)
    update_id = int((await channel.stored(43))[-1].id.rpartition(":")[2])

    await forget(gateway, f"agent:main:telegram:{channel.account}:direct:43")
    assert holding(gateway.home.root, marker) == set()
    for prefix, texts in (("in", [kept]), ("out", [f"echo: {kept}"])):
        assert [r.event.text for r in await channel.records(prefix, 43) if r.event.type != "erased"] == texts
    assert await channel.outcomes(43, 2) == ["confirmed", "undeliverable"]
    (barred,) = await channel.records("control.forgotten", 43)
    assert barred.event.ids[0].endswith(f":{update_id}")
    assert await channel.exchange(43, "next") == [f"echo: {kept}", f"echo: {marker}", "echo: next"]
    assert gateway.provider.requests[-1].said == ["next"]


async def test_a_reply_that_waits_to_be_sent_is_dropped_and_holds_up_no_other(channel, bot):
    marker = new_marker()
    hook = bot.fail(
        "sendMessage", 429, "Too Many Requests", when=lambda c: marker in str(c), times=99, retry_after=1
    )
    bot.say(43, marker)
    await bot.caught(hook)
    await forget(channel.clawbus, f"agent:main:telegram:{channel.account}:direct:43")
    assert await channel.exchange(43, "next") == ["echo: next"]
    assert holding(channel.clawbus.home.root, marker) == set()


async def test_a_reply_is_dropped_even_if_it_was_tried_again_while_the_erasure_was_planned(channel, bot):
    marker = new_marker()
    hook = bot.fail(
        "sendMessage", 429, "Too Many Requests", when=lambda c: marker in str(c), times=99, retry_after=1
    )
    bot.say(43, marker)
    await bot.caught(hook)
    async with channel.clawbus.log() as log:
        # All that such a plan knows of: the reply, and none of the later attempts.
        reply = await log.last(
            subjects.outbound(Address(channel="telegram", account=channel.account, chat="43"))
        )
        assert marker in reply.event.text
        await overwrite(log.jetstream, subjects.STREAM, reply.seq)

    async def refusals():
        return [
            e for e in await channel.clawbus.events("send.undeliverable") if e.part.reply_seq == reply.seq
        ]

    await until(refusals)


async def test_erasing_finishes_after_a_kill_and_a_repeated_update_stays_out(each_server, clawbus, telegram):
    await clawbus.start()
    channel, marker = Channel(clawbus, telegram), new_marker()
    first_id = channel.bot.next_update_id
    await channel.exchange(42, marker)
    key = f"agent:main:telegram:{channel.account}:direct:42"
    async with clawbus.log() as log:
        last = await log.last(subjects.session(key))
        filler = (await clawbus.events("message.accepted"))[0]
        for _ in range(300):
            await log.append(subjects.session(key), filler, last.origin)
        whole = (await log.jetstream.stream_info(subjects.STREAM)).state

        async def partly_erased():
            return (await log.jetstream.stream_info(subjects.STREAM)).state.messages < whole.messages - 10

        await clawbus.spawn(CLAWBUS, "forget", key, "--yes")
        await until(partly_erased)
        await clawbus.kill()
    assert holding(clawbus.home.log, marker)

    await clawbus.start()
    await until(lambda: clawbus.events("forget.finished"))
    assert holding(clawbus.home.root, marker) == set()
    channel.bot.next_update_id = first_id
    channel.bot.say(42, marker)
    assert await channel.exchange(42, "next") == [f"echo: {marker}", "echo: next"]
    assert holding(clawbus.home.root, marker) == set()
    await clawbus.assert_replays()
