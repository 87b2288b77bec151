import pytest

from clawbus_common.config.loading import load
from tests.fakes.telegram import Sent
from tests.integration.telegram.groups import ask, last_prompt


async def test_two_of_our_bots_in_a_group_answer_people_and_not_each_other(channel, bot, telegram):
    second, group = telegram.add_bot(), channel.group
    others = {f"{channel.account}b": {"botToken": second.token, "requireMention": False}}
    channel.configure(others=others, requireMention=False)
    channel.provider.script = lambda request: f"@{bot.username} @{second.username} your turn"
    await ask(bot, group, "start")

    second.say(group, bot.sent[0].text, **{"from": bot.user})
    second.say(group, f"/status@{bot.username}", sender=42)

    await second.confirmed()
    address = channel.address(group).model_copy(update={"account": f"{channel.account}b"})
    assert [e for e in await channel.clawbus.events("message.received") if e.address == address] == []


async def test_answers_confirmations_and_errors_stay_in_their_topic(channel, bot):
    group = channel.group
    channel.provider.script = lambda request: "done"
    await ask(bot, group, "go", topic=31)
    for count, command in enumerate(["/new@{}", "/think@{} sideways"], 2):
        bot.say(group, command.format(bot.username), sender=42, topic=31)
        await bot.texts(group, count)
    await ask(bot, group, "in General")

    assert [sent.thread for sent in bot.sent] == [31, 31, 31, None]


@pytest.mark.parametrize("sign", ["to", "from"])
async def test_a_supergroup_keeps_its_agent_rules_history_and_audience(channel, bot, sign):
    old, new = channel.group, channel.group - 1_000_000
    peer = {"kind": "group", "id": old}
    config = {
        "agents": {"list": [{"id": "main"}, {"id": "planner"}]},
        "bindings": [{"agentId": "planner", "match": {"accountId": channel.account, "peer": peer}}],
        "channels": {"telegram": {"groups": {}}},
    }
    channel.configure(config=config, groups={str(old): {"allowFrom": [42]}})
    await ask(bot, old, "before-the-move")
    for _ in range(10):
        bot.say(old, "chatter, which takes a while to store", sender=43)
    bot.say(old, "overheard-before", sender=43)

    if sign == "to":
        bot.say(old, sender=42, migrate_to_chat_id=new)
    else:
        bot.say(new, sender=42, migrate_from_chat_id=old)
    bot.say(old - 2_000_000, sender=999, migrate_to_chat_id=old - 3_000_000)
    bot.say(new, f"@{bot.username} may I?", sender=43)
    await ask(bot, new, "after")

    assert "before-the-move" in last_prompt(channel) and "overheard-before" in last_prompt(channel)
    assert bot.sent_to(new) == [Sent(new, None, bot.sent[-1].text)]
    (reply,) = await channel.records("out", new)
    assert reply.event.session_key == f"agent:planner:telegram:group:{old}"
    assert str(reply.origin.audience) == f"group:telegram:{old}"
    assert load(channel.clawbus.home).config.channels.telegram.moved_groups == {str(old): str(new)}
