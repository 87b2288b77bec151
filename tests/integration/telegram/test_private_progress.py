"""The owner's work may go on after their group has become an ordinary one, as when a command's end wakes it."""

from clawbus_common.bus.progress import Progress
from clawbus_common.events.base import OWNER, Origin
from tests.fakes.provider import call
from tests.integration.telegram.groups import ask
from tests.integration.telegram.test_own_group import shown_in


async def test_an_ordinary_group_is_not_shown_the_progress_of_the_owners_turn(channel, bot):
    channel.configure(groups={str(channel.group): {}})
    await ask(bot, channel.group, "hello")
    note = Progress(to=channel.address(channel.group), cause="wake", kind="note", text="Reading 7391")
    async with channel.clawbus.log() as log:
        await note.publish(log, Origin(cause="task", audience=OWNER))
        await log.client.flush()
    await channel.note(channel.group, "turn", step="Reading the news")

    await bot.until(lambda: "the news" in shown_in(bot, channel.group))
    assert "7391" not in shown_in(bot, channel.group)


async def test_the_progress_of_the_owners_turn_is_private(gateway, user):
    seen = []
    await gateway.say_live("/verbose on", session=user)
    gateway.provider.play(call("read", path="."), "Done.")
    await gateway.say_live("go", session=user, on_progress=seen.append)
    assert {"step", "note"} <= {each.kind for each in seen}
    assert all(each.private for each in seen)
