import asyncio

import pytest

from clawbus.setup.telegram_bot import BotRequest, add_telegram
from clawbus_common.config.loading import load
from clawbus_common.errors import ClawbusError


async def add(clawbus, telegram, token, *, owner=None, agent=None, proxy=None, replace=False):
    wanted = BotRequest(token, owner, agent, proxy, telegram.url, replace)
    await asyncio.to_thread(add_telegram, clawbus.home, wanted)
    return load(clawbus.home).config


def tokens(config):
    return {account: bot.bot_token for account, bot in config.channels.telegram.bots.items()}


async def test_another_bot_takes_an_account_only_when_asked_to(clawbus, telegram):
    first, second = telegram.add_bot(), telegram.add_bot()
    await add(clawbus, telegram, first.token, owner="42")

    with pytest.raises(ClawbusError, match="--replace"):
        await add(clawbus, telegram, second.token)
    config = await add(clawbus, telegram, second.token, replace=True)

    assert (tokens(config), config.owners) == ({"default": second.token}, {"telegram:42"})
    assert clawbus.home.env_file.read_text() == f"TELEGRAM_BOT_TOKEN={second.token}\n"


@pytest.mark.parametrize("order", [(None, "coder"), ("coder", None)])
async def test_an_agents_bot_and_the_default_one_leave_each_other_alone(clawbus, telegram, order):
    clawbus.configure(agents={"list": [{"id": "main"}, {"id": "coder"}]})
    bots = {agent: telegram.add_bot() for agent in order}

    for agent in order:
        config = await add(clawbus, telegram, bots[agent].token, agent=agent)

    assert tokens(config) == {"default": bots[None].token, "coder": bots["coder"].token}
    assert [(b.agent_id, b.match.account_id) for b in config.bindings] == [("coder", "coder")]
    assert config.channels.telegram.default_bot == (order[0] or "default")


async def test_a_config_that_waits_for_its_token_gets_it_and_an_owner_can_follow(clawbus, telegram):
    clawbus.configure(channels={"telegram": {"botToken": "${MY_BOT}", "enabled": False}})
    bot = telegram.add_bot()

    await add(clawbus, telegram, bot.token)
    config = await add(clawbus, telegram, None, owner="telegram:42")

    assert (tokens(config), config.owners) == ({"default": bot.token}, {"telegram:42"})


@pytest.mark.parametrize(
    ("options", "problem"),
    [({"owner": "@me"}, "numeric"), ({"agent": "nobody"}, "no agent"), ({"proxy": "ftp://x"}, "socks5://")],
)
async def test_a_wrong_answer_is_named_and_nothing_is_saved(clawbus, telegram, options, problem):
    before = clawbus.home.config_file.read_text()

    with pytest.raises(ClawbusError, match=problem):
        await add(clawbus, telegram, telegram.add_bot().token, **options)

    assert clawbus.home.config_file.read_text() == before and not clawbus.home.env_file.exists()
