"""What guests and groups can spend, choose and see."""

import asyncio

import pytest

from tests.fakes.provider import Reply, call
from tests.support.harness import merged, until
from tests.support.ledger import charged

OWNER, GUEST, OTHER_GUEST = 42, 43, 44
MODELS = [{"id": name, "maxTokens": 8000, "cost": {"input": 0, "output": 100}} for name in ("main", "spare")]


@pytest.fixture
async def host(clawbus):
    """A ledger of the test's own."""
    return await clawbus.start()


def configure(channel, **config):
    priced = {"models": {"providers": {"fake": {"models": MODELS}}}}
    channel.configure(
        allowFrom=[OWNER, GUEST, OTHER_GUEST], requireMention=False, config=merged(priced, config)
    )
    channel.bot.meet(OWNER)


async def answer(bot, chat, text, **options):
    before = len(bot.sent_to(chat))
    bot.say(chat, text, **options)
    return (await bot.texts(chat, before + 1))[-1]


async def test_others_together_get_half_and_see_no_total_but_their_own(channel, bot):
    configure(
        channel, budget={"dailyUsd": 1.34}, agents={"list": [{"id": "main", "budget": {"dailyUsd": 7.77}}]}
    )
    channel.provider.script = lambda _: Reply("ok", usage=(10, 2000))
    askers = [(GUEST, {}), (OTHER_GUEST, {}), (channel.group, {"sender": GUEST})]
    assert [await answer(bot, chat, "hi", **options) for chat, options in askers] == ["ok"] * 3
    for chat, options in askers:
        refusal = await answer(bot, chat, "hi", **options)
        assert "budget.others.dailyUsd" in refusal and "$" not in refusal
    usage = await answer(bot, GUEST, "/usage")
    assert "$0.20" in usage and not any(figure in usage for figure in ("0.60", "0.67", "1.34", "7.77"))
    assert "$0.60 of $0.67" in (await bot.texts(OWNER, 1))[0]
    assert await answer(bot, OWNER, "hi") == "ok"

    # The owner has spent the rest, or an agent's own budget is the one that is short.
    for budget, agent in [({"dailyUsd": 0.8}, {}), ({}, {"dailyUsd": 0.8})]:
        configure(
            channel,
            budget=budget | {"others": {"dailyUsd": None}},
            agents={"list": [{"id": "main", "budget": agent}]},
        )
        refusal = await answer(bot, GUEST, "hi")
        assert "budget.dailyUsd" in refusal and "$" not in refusal


async def test_a_guest_who_sends_and_stops_costs_little_and_chooses_no_model(channel, bot):
    configure(channel)
    channel.provider.script = lambda request: "ok" if request.text == "hi" else asyncio.Event().wait()
    for count in range(1, 14):
        bot.say(GUEST, "write a novel")
        await until(lambda count=count: len(channel.provider.requests) == count)
        await answer(bot, GUEST, "/stop")
    assert await charged(channel.clawbus, "fake/main") < 5
    assert await answer(bot, OWNER, "hi") == "ok"

    for command in (
        "/model fake/spare",
        "/models fake/spare",
        "/new fake/spare",
        "/reset fake/spare",
        "/think high",
    ):
        assert "Only the owner" in await answer(bot, GUEST, command)
    channel.provider.play(call("sessions_spawn", task="x", model="fake/spare"), "done")
    bot.say(GUEST, "hire")
    await until(lambda: channel.provider.requests[-1].results)
    assert "only in the owner's" in channel.provider.requests[-1].results[0]
    assert {request.model for request in channel.provider.requests} == {"main"}


async def test_a_guests_costly_call_does_not_shut_the_owner_out(channel, bot):
    configure(channel, budget={"dailyUsd": 2})
    channel.provider.play(Reply("thought long", usage=(10, 15_000)), "ok")
    assert await answer(bot, GUEST, "hi") == "thought long"
    assert await charged(channel.clawbus, "fake/main") == pytest.approx(1.5)
    bot.say(OWNER, "hi")
    await channel.answered(OWNER)
    assert len(channel.provider.requests) == 2
