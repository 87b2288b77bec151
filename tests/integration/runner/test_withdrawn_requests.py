import asyncio

from tests.fakes.provider import Failure, call, echo, text_of
from tests.support.harness import until
from tests.support.openai_client import client_of, hold

RISKY = "delete the photos"


def as_shown(provider):
    (text,) = (text_of(message) for message in provider.requests[-1].messages if RISKY in text_of(message))
    return text


async def test_a_stopped_request_is_marked_in_every_later_prompt(gateway, user):
    hold(gateway.provider, RISKY)
    running = asyncio.create_task(gateway.post(RISKY, user=user))
    await until(lambda: gateway.provider.requests)
    await gateway.ask("/stop", user=user)
    await running
    for question in ("what time is it?", "and the date?"):
        assert await gateway.ask(question, user=user) == f"echo: {question}"
        assert "withdrawn" in as_shown(gateway.provider)


async def test_so_is_a_cancelled_response_that_is_continued(gateway):
    hold(gateway.provider, RISKY)
    responses = client_of(gateway).responses
    first = await responses.create(model="clawbus", input=RISKY, background=True)
    await until(lambda: gateway.provider.requests)
    await responses.cancel(first.id)
    await gateway.ask("what time is it?", previous_response_id=first.id)
    assert "withdrawn" in as_shown(gateway.provider)


async def test_so_is_one_that_was_stopped_while_a_sub_agent_had_it(channel, bot):
    async def team(request):
        if request.text == "work":
            await asyncio.Event().wait()
        if request.text == RISKY:
            return "Started." if request.results else call("sessions_spawn", task="work")
        return echo(request)

    channel.provider.script = team
    bot.say(42, RISKY)
    await bot.texts(42, 1)
    await until(lambda: any(request.text == "work" for request in channel.provider.requests))
    bot.say(42, "/stop")
    await channel.exchange(42, "what time is it?")
    assert "withdrawn" in as_shown(channel.provider)


async def test_so_is_one_that_the_next_message_interrupted(channel, bot):
    channel.configure(config={"messages": {"queue": {"mode": "interrupt"}}})
    hold(channel.provider, RISKY)
    bot.say(42, RISKY)
    await until(lambda: channel.provider.requests)
    await channel.exchange(42, "what time is it?")
    assert "withdrawn" in as_shown(channel.provider)


async def test_a_request_that_failed_is_not_left_standing_as_an_order(gateway, user):
    gateway.provider.play(Failure(401))
    assert (await gateway.post(RISKY, user=user)).status_code == 502
    await gateway.ask("what time is it?", user=user)
    assert "only if they ask" in as_shown(gateway.provider)
