"""Who the owner is, where the config only implies it."""

from clawbus_common.config.ownership import pin_file
from tests.support.telegram_channel import Channel


async def test_the_owners_memory_stays_theirs_while_running_and_in_a_home_that_had_no_pin(clawbus, telegram):
    channel = Channel(clawbus, telegram)
    await clawbus.start()
    (clawbus.workspace / "MEMORY.md").write_text("The safe's code is 7391.")

    async def who_gets_the_memory(text):
        people = []
        for person in (42, 43):
            await channel.exchange(person, text)
            people += [person] if "7391" in clawbus.provider.requests[-1] else []
        return people

    channel.configure(config={"channels": {"telegram": {"allowFrom": [43, 42]}}})
    assert await who_gets_the_memory("one") == [42]

    await clawbus.stop()
    pin_file(clawbus.home).path.unlink()
    await clawbus.start()
    assert await who_gets_the_memory("two") == [42]
