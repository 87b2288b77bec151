"""A group that the owner has marked as their own, and what happens when someone else can read it."""

import asyncio

import pytest

from clawbus_common.config.loading import load
from clawbus_common.events import subjects
from tests.fakes.provider import call
from tests.fakes.telegram_files import document
from tests.fakes.telegram_groups import FakeGroup
from tests.integration.memory.disk import holding
from tests.integration.telegram.groups import ask
from tests.support.harness import until
from tests.support.telegram_channel import Channel

SECRET = "The safe's code is 7391."


def mark(channel, **more):
    channel.configure(groups={str(channel.group): {"audience": "owner"}}, **more)


def tell_the_secret(request):
    return "It is 7391." if SECRET in request else "No idea."


@pytest.fixture
def group(channel, bot):
    (channel.clawbus.workspace / "MEMORY.md").write_text(SECRET)
    channel.provider.script = tell_the_secret
    bot.meet(42)
    return FakeGroup(channel.group, [42], [bot])


async def heard(bot, chat, words):
    await bot.until(lambda: any(words in sent.text for sent in bot.sent_to(chat)))
    return next(sent for sent in bot.sent_to(chat) if words in sent.text)


async def begin_a_turn(channel):
    """Asks for the secret in the group, and returns the event that lets the model answer."""
    asked, go_on = asyncio.Event(), asyncio.Event()

    async def slowly(request):
        asked.set()
        await go_on.wait()
        return tell_the_secret(request)

    channel.provider.script = slowly
    channel.bot.say(channel.group, f"@{channel.bot.username} the code?", sender=42)
    await asked.wait()
    return go_on


def shown_in(bot, chat):
    """All that the bot has tried to put into a chat, previews and statuses too."""
    return " ".join(each.params.get("text", "") for each in bot.calls if each.chat == chat)


async def test_each_topic_has_the_owners_memory_commands_and_approvals(channel, bot, group, tmp_path):
    agents = {"agents": {"list": [{"id": "main"}, {"id": "coder"}]}}
    topics = {"8": {"agentId": "coder"}}
    channel.configure(config=agents, groups={str(group.id): {"audience": "owner", "topics": topics}})
    await ask(bot, group.id, "the code?", topic=7)
    assert (bot.sent[-1].text, bot.sent[-1].thread) == ("It is 7391.", 7)

    needs = {"folders": [str(tmp_path)]}
    channel.provider.play(call("exec", command=f"touch {tmp_path}/made", needs=needs), "done")
    await ask(bot, group.id, "make it", topic=8)
    (question,) = [id_ for id_, sent in bot.messages.items() if sent.buttons]
    bot.press(question, "This task", sender=42)

    assert (await heard(bot, group.id, "done")).thread == 8 and (tmp_path / "made").exists()
    replies = await channel.records("out", group.id)
    assert {(each.event.session_key, str(each.origin.audience)) for each in replies} == {
        (f"agent:main:telegram:group:{group.id}:topic:7", "owner"),
        (f"agent:coder:telegram:group:{group.id}:topic:8", "owner"),
    }


async def test_others_are_not_served_and_their_words_stay_out_of_the_owners_context(channel, bot, group):
    group.join(43, notice=False)
    bot.say(group.id, "walrus-before-the-mark", sender=43)
    await bot.confirmed()
    mark(channel)
    await heard(bot, 42, "1 member besides you")

    bot.say(group.id, f"@{bot.username} walrus-question", sender=43)
    bot.say(group.id, "/group off", sender=43)
    bot.say(
        group.id,
        f"@{bot.username} walrus-anonymous",
        sender=42,
        sender_chat={"id": group.id, "type": "supergroup"},
    )
    theirs = bot.say(group.id, sender=43, caption="walrus-caption", **document(bot, "a.txt", b"walrus-file"))
    bot.say(group.id, "my own remark", sender=42)
    await ask(bot, group.id, "the code?", reply_to_message=theirs["message"])

    origin = {"type": "user", "date": 1, "sender_user": theirs["message"]["from"]}
    elsewhere = {"origin": origin, "chat": theirs["message"]["chat"], "message_id": 1}
    await ask(bot, group.id, "and?", external_reply=elsewhere, quote={"text": "walrus-quoted", "position": 0})

    _, request = channel.provider.requests
    assert SECRET in request and "my own remark" in request and "walrus" not in request
    assert not holding(channel.clawbus.home.root, "walrus-question")
    assert not holding(channel.clawbus.home.root, "walrus-file")
    await heard(bot, 42, "anonymous admin")


@pytest.mark.parametrize("sign", ["service message", "chat_member", "count", "username", "supergroup"])
async def test_an_answer_under_way_goes_to_the_owner_once_another_can_read(channel, bot, group, sign):
    mark(channel)
    go_on = await begin_a_turn(channel)
    if sign == "username":
        group.details["username"] = "my_agents"
    elif sign == "supergroup":
        group = group.become_supergroup(group.id - 1_000_000)
        group.join(43, notice=False)
    else:
        group.admins = [bot] if sign == "chat_member" else []
        group.join(43, notice=sign == "service message")
        if sign != "count":
            # Someone who has gone again leaves the count as it was.
            group.leave(43, notice=False)
            await heard(bot, 42, "is suspended")
    go_on.set()

    await heard(bot, 42, "It is 7391.")
    await heard(bot, group.id, "is suspended")
    assert sum("is suspended" in sent.text for sent in bot.sent_to(42)) == 1
    assert "7391" not in shown_in(bot, group.id) + shown_in(bot, channel.group)


async def test_the_command_marks_resumes_and_unmarks_a_group_that_was_not_listed(channel, bot, group):
    async def command(text, answer):
        count = len(bot.sent_to(group.id))
        bot.say(group.id, text, sender=42)
        assert answer in (await bot.texts(group.id, count + 1))[-1]

    channel.configure(groups={})
    await command("/group own", "your own now")
    await ask(bot, group.id, "first-question")
    assert bot.sent[-1].text == "It is 7391."

    group.join(43)
    await heard(bot, group.id, "is suspended")
    bot.say(group.id, f"@{bot.username} walrus", sender=43)
    await heard(bot, group.id, "No idea.")
    assert "first-question" not in channel.provider.requests[-1]
    await command("/group own", "1 member besides you")
    group.leave(43)
    await command(f"/group@{bot.username} own", "your own now")
    await ask(bot, group.id, "and now?")
    assert "first-question" in channel.provider.requests[-1] and "walrus" not in channel.provider.requests[-1]

    await command("/group off", "ordinary group now")
    await ask(bot, group.id, "and now?")
    assert "7391" not in channel.provider.requests[-1]
    groups = load(channel.clawbus.home).config.channels.telegram.bots[channel.account].groups
    assert groups[str(group.id)].audience == "group"


async def test_the_owners_other_bots_are_no_strangers(channel, bot, group, telegram):
    second = telegram.add_bot()
    mark(channel, others={f"{channel.account}b": {"botToken": second.token, "enabled": False}})
    await ask(bot, group.id, "the code?")
    group.join(second)
    await ask(bot, group.id, "again?")
    assert await bot.texts(group.id, 2) == ["It is 7391."] * 2

    group.join(telegram.add_bot())
    await heard(bot, 42, "is suspended")


async def test_a_private_answer_waits_while_members_cannot_be_counted(channel, bot, group):
    mark(channel)
    await ask(bot, group.id, "hello")
    outage = bot.fail("getChatMemberCount", 502, "Bad Gateway", times=None)
    bot.say(group.id, f"@{bot.username} the code?", sender=42)
    await bot.caught(outage, 3)
    assert len(bot.sent) == 1
    outage.lift()
    assert await bot.texts(group.id, 2) == ["It is 7391."] * 2


async def test_an_answer_under_way_stays_out_of_a_group_that_is_unmarked(channel, bot, group):
    mark(channel)
    go_on = await begin_a_turn(channel)
    bot.say(group.id, "/group off", sender=42)
    await heard(bot, group.id, "ordinary group now")
    go_on.set()

    await heard(bot, 42, "It is 7391.")
    assert "7391" not in shown_in(bot, group.id)


async def test_the_owner_can_stop_their_turn_while_the_mark_is_suspended(channel, bot, group):
    mark(channel)
    go_on = await begin_a_turn(channel)
    group.join(43)
    await heard(bot, group.id, "is suspended")
    bot.say(group.id, f"/stop@{bot.username}", sender=42)

    session = subjects.session(f"agent:main:telegram:group:{group.id}")

    async def stopped():
        return [
            each.event for each in await channel.clawbus.records(session) if each.event.type == "turn.ended"
        ]

    # The model has not answered, so only the command can have ended the turn.
    (ended,) = await until(stopped)
    assert not ended.reply.text
    go_on.set()


async def test_progress_is_not_shown_once_someone_joins_in_silence(channel, bot, group):
    async def note(text):
        await channel.note(group.id, "turn", step=text)

    mark(channel)
    await ask(bot, group.id, "hello")
    await note("Reading notes")
    await bot.until(lambda: bot.statuses(group.id))
    group.join(43, notice=False)
    await note("Reading 7391")
    await heard(bot, 42, "is suspended")
    await heard(bot, group.id, "is suspended")
    assert "Reading 7391" not in shown_in(bot, group.id)


async def test_an_unmarked_group_is_not_shown_the_owners_sub_agents(channel, bot, group):
    mark(channel)
    channel.provider.play(call("sessions_spawn", task="Look into it.", label="walrus"))
    await ask(bot, group.id, "hire someone")
    await ask(bot, group.id, "hello")
    bot.say(group.id, "/group off", sender=42)
    await heard(bot, group.id, "ordinary group now")
    bot.say(group.id, f"/subagents@{bot.username}", sender=43)
    await heard(bot, group.id, "No sub-agent")


async def test_jobs_are_the_owners_and_a_join_while_clawbus_was_down_keeps_them_out(clawbus, telegram):
    channel = Channel(clawbus, telegram)
    bot, group = channel.bot, FakeGroup(channel.group, [42], [channel.bot])
    bot.meet(42)
    mark(channel)
    await clawbus.start()
    (clawbus.workspace / "MEMORY.md").write_text(SECRET)
    clawbus.provider.script = tell_the_secret
    await ask(bot, group.id, "hello", topic=7)
    to = f"telegram:{group.id}:topic:7"
    added = await clawbus.run(
        "cron", "add", "--every", "1d", "--session", "main", "--to", to, "--message", "Report.", "--json"
    )
    assert added.code == 0, added.err
    await clawbus.run("cron", "run", added.json()["id"])
    assert await bot.texts(group.id, 2) == ["It is 7391."] * 2 and bot.sent[-1].thread == 7
    await until(lambda: clawbus.events("run.ended"))

    await clawbus.kill()
    group.join(43, notice=False)
    await clawbus.start()
    await heard(bot, 42, "is suspended")
    await clawbus.run("cron", "run", added.json()["id"])

    await heard(bot, 42, "It is 7391.")
    assert shown_in(bot, group.id).count("7391") == 2
