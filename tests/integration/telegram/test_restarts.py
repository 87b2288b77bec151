import asyncio
import re

import psutil
import pytest

from clawbus_common.events import subjects
from clawbus_telegram.outbound.stale_previews import StalePreviews
from tests.conftest import home_with_provider
from tests.fakes.provider import Reply, echo
from tests.fakes.telegram_files import photo, picture
from tests.integration.memory.disk import holding
from tests.integration.telegram.groups import ask
from tests.support.harness import until


@pytest.fixture(scope="module")
async def killable(tmp_path_factory):
    async with home_with_provider(tmp_path_factory.mktemp("telegram")) as clawbus:
        await clawbus.start()
        # The broker forgets an id almost at once, as if each repeat came an hour later.
        async with clawbus.log() as log:
            config = (await log.jetstream.stream_info(subjects.STREAM)).config
            await log.jetstream.update_stream(config, duplicate_window=0.1)
        yield clawbus
        await clawbus.assert_replays()


@pytest.fixture
def host(killable):
    killable.provider.reset()
    earlier = len(killable.output)
    yield killable
    print(killable.output[earlier:])
    assert "Traceback" not in killable.output[earlier:]


def broker_of(host):
    (broker,) = [child for child in psutil.Process(host.gateway.pid).children() if "nats" in child.name()]
    return broker


def asked(host):
    return [request.text for request in host.provider.requests]


async def test_an_update_that_was_fetched_but_not_stored_is_answered_once(host, channel, bot):
    await bot.polling()
    broker_of(host).suspend()
    update = bot.say(42, "one")
    await bot.until(lambda: update in bot.fetched)

    await host.kill()
    assert bot.unconfirmed == [update]
    await host.start()

    await bot.texts(42, 1)
    assert await channel.exchange(42, "two") == ["echo: one", "echo: two"]
    assert [message.text for message in await channel.stored(42)] == ["one", "two"]


async def test_an_update_that_was_stored_but_not_confirmed_is_answered_once(host, channel, bot):
    bot.hold("getUpdates", when=lambda call: "offset" in call.params)
    host.provider.script = lambda request: asyncio.Event().wait()
    update = bot.say(42, "one")
    await until(lambda: host.provider.requests)

    await host.kill()
    assert bot.unconfirmed == [update]
    host.provider.script = echo
    await host.start()

    await bot.texts(42, 1)
    assert await channel.exchange(42, "two") == ["echo: one", "echo: two"]
    assert [message.text for message in await channel.stored(42)] == ["one", "one", "two"]


async def test_a_reply_that_was_stored_but_not_sent_arrives_once_without_the_model(host, channel, bot):
    sending = bot.hold("sendMessage")
    bot.say(42, "one")
    await bot.caught(sending)

    await host.kill()
    await host.start()

    await bot.texts(42, 1)
    assert await channel.exchange(42, "two") == ["echo: one", "echo: two"]
    assert asked(host) == ["one", "two"]


async def test_an_update_repeated_long_after_its_answer_starts_no_turn(host, channel, bot):
    update = bot.say(42, "one")
    await channel.outcomes(42, 1)
    await bot.confirmed()

    await host.kill()
    bot.push(update)
    await host.start()

    assert await channel.exchange(42, "two") == ["echo: one", "echo: two"]
    assert host.provider.requests[-1].said == asked(host) == ["one", "two"]
    accepted = [event.text for event in await host.events("message.accepted") if str(bot.id) in event.id]
    assert accepted.count("one") > 1, "the broker must have let the repeat through"


async def test_sending_goes_on_where_it_was_killed(host, channel, bot):
    a, b, c = (letter * 100 for letter in "abc")
    later = [f"reply {number}" for number in range(5)]
    channel.configure(textChunkLimit=100)
    await bot.polling()
    second_part = bot.hold("sendMessage", when=lambda call: call.params["text"] == b)
    bot.fail("sendMessage", 429, "Too Many Requests: retry after 1000", chat=43, retry_after=1000)
    await channel.reply(42, a + b + c, *later)
    await channel.reply(43, "rate-limited")
    await bot.caught(second_part)
    await channel.outcomes(43, 1)

    await host.kill()
    channel.configure(textChunkLimit=250)
    await host.start()
    await channel.reply(42, "new")

    assert await bot.texts(42, 9) == [a, b, c, *later, "new"]
    assert sum(call.chat == 43 for call in bot.calls) == 1


async def test_a_send_confirmed_while_the_broker_is_down_is_not_repeated(host, channel, bot):
    answer = bot.hold_answer("sendMessage")
    await channel.reply(42, "one")
    await bot.caught(answer)
    await bot.polling()
    broker = broker_of(host)
    broker.suspend()
    await bot.idle()  # The leases have run out.

    answer.lift()
    broker.kill()

    assert await channel.exchange(42, "two") == ["one", "echo: two"]


async def test_a_clean_stop_lets_a_send_finish(host, channel, bot):
    answer = bot.hold_answer("sendMessage")
    await channel.reply(42, "one")
    await bot.caught(answer)
    await bot.polling()

    stopping = asyncio.create_task(host.stop())
    await bot.idle()
    answer.lift()
    assert await stopping == 0
    await host.start()

    assert await channel.exchange(42, "two") == ["one", "echo: two"]


async def test_an_album_that_a_crash_interrupts_is_still_one_turn(host, channel, bot):
    await bot.polling()
    later_polls = bot.hold("getUpdates", times=None)
    first = bot.say(42, media_group_id="a", caption="both", **photo(bot, picture("red")))
    await bot.caught(later_polls)
    assert first in bot.fetched

    await host.kill()
    later_polls.lift()
    bot.say(42, media_group_id="a", **photo(bot, picture("blue")))
    await host.start()

    await bot.texts(42, 1)
    assert [len(message.attachments) for message in await channel.stored(42)] == [2]


async def test_a_crash_in_mid_preview_leaves_only_the_answer(host, channel, bot):
    host.provider.play(Reply("It is …", ends_after=asyncio.Event()), "It is sunny.")
    bot.say(channel.group, f"@{bot.username} weather?", sender=42)
    async with host.log() as log:
        await until(StalePreviews(log).all)
    assert [sent.text for sent in bot.messages.values()] == ["It is …"]

    await host.kill()
    await host.start()

    await bot.until(lambda: bot.sent and not bot.statuses(channel.group))
    assert [sent.text for sent in bot.messages.values()] == ["It is sunny."]


@pytest.mark.parametrize("earlier", [[], ["line-1", "line-2"]])
async def test_a_groups_lines_that_come_again_after_a_crash_reach_a_turn_once_in_order(
    host, channel, bot, earlier
):
    await bot.polling()
    polls = bot.hold("getUpdates", when=lambda call: "offset" in call.params, times=None)
    texts = [*earlier, f"@{bot.username} first-question", "line-3", "line-4"]
    updates = [bot.say(channel.group, text, sender=42) for text in texts]
    await channel.outcomes(channel.group, 1)
    await until(lambda: holding(host.home.root / "state", f"telegram:{bot.id}:{updates[-1]['update_id']}"))

    await host.kill()
    assert bot.unconfirmed == updates
    polls.lift()
    await host.start()
    await ask(bot, channel.group, "second-question")

    said = "\n".join(host.provider.requests[-1].said)
    expected = [*earlier, "first-question", "line-3", "line-4", "second-question"]
    assert re.findall(r"line-\d|\w+-question", said) == expected
    assert len(await channel.stored(channel.group)) == 3, "the broker must have let the repeat through"
