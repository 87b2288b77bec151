import stat

import pytest

from clawbus_common.config.loading import load
from tests.fakes.telegram import FakeTelegram

BOT_TOKEN = "123456:a-bot-token-for-work"


async def test_an_added_agent_answers_on_its_own_bot_without_a_restart(gateway):
    async with FakeTelegram() as telegram:
        bot = telegram.add_bot()
        gateway.configure(channels={"telegram": {"apiRoot": telegram.url, "allowFrom": [42]}})
        options = ["--model", "fake/spare", "--name", "小助", "--bot-token", bot.token]
        added = await gateway.run("agents", "add", "Helper", *options)
        assert added.code == 0, added.err
        assert bot.token not in gateway.home.config_file.read_text() + added.out + added.err
        assert stat.S_IMODE(gateway.home.env_file.stat().st_mode) == 0o600
        assert (gateway.home.root / "workspace-helper/AGENTS.md").exists()

        bot.say(42, "hello")
        assert await bot.texts(42, 1) == ["echo: hello"]
        request = gateway.provider.requests[-1]
        assert (request.model, "小助" in request.system) == ("spare", True)
        listed = (await gateway.run("agents", "list", "--json")).json()
        assert [(agent["id"], agent["default"]) for agent in listed] == [("main", True), ("helper", False)]

        assert (await gateway.run("agents", "remove", "helper")).code == 0
        assert (await gateway.post("hi", model="clawbus/helper")).status_code == 400
        config = load(gateway.home).config
        assert (config.bindings, config.channels.telegram.bots) == ([], {})
        assert (gateway.home.root / "workspace-helper/AGENTS.md").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", "MAIN"], "already an agent"),
        (["add", "../up"], "--name"),
        (["add", "work", "--model", "gpt", "--bot-token", "7:other-token"], "provider/id"),
        (["add", "work", "--bot-token", "my_bot"], "BotFather"),
        (["add", "work", "--bot-token", BOT_TOKEN], "same token"),
        (["remove", "main"], "only agent"),
        (["remove", "nobody"], "no agent 'nobody'"),
    ],
)
async def test_a_refused_change_leaves_nothing_behind(clawbus, arguments, cause):
    clawbus.configure(channels={"telegram": {"botToken": BOT_TOKEN}})
    before = clawbus.home.config_file.read_bytes()
    result = await clawbus.run("agents", *arguments)
    assert (result.code, cause in result.err, BOT_TOKEN in result.err) == (1, True, False), result.err
    assert clawbus.home.config_file.read_bytes() == before
    assert {path.name for path in clawbus.home.root.iterdir()} <= {"clawbus.json", "run"}


async def test_no_agent_comes_into_anothers_files(clawbus):
    async def workspaces(*change):
        assert (await clawbus.run("agents", *change)).code == 0
        config = load(clawbus.home).config
        return {agent.id: config.workspace(clawbus.home, agent).name for agent in config.agents.all}

    clawbus.configure(agents={"list": [{"id": "boss"}]})
    assert await workspaces("add", "main") == {"boss": "workspace", "main": "workspace-main"}
    clawbus.configure(agents={"list": [{"id": "main"}, {"id": "work"}]})
    assert await workspaces("remove", "main") == {"work": "workspace-work"}


async def test_a_new_bot_leaves_the_first_bot_and_other_tokens_alone(clawbus):
    clawbus.home.env_file.write_text("TELEGRAM_BOT_TOKEN=1:first\nTELEGRAM_WORK_BOT_TOKEN=2:older")
    clawbus.configure(channels={"telegram": {"allowFrom": [42]}})
    await clawbus.run(
        "agents", "add", "work", "--name", "${HOME}", "--bot-token", "-", stdin=f"{BOT_TOKEN}\r\n"
    )
    loaded = load(clawbus.home)
    tokens = {name: bot.bot_token for name, bot in loaded.config.channels.telegram.bots.items()}
    assert tokens == {"default": "1:first", "work": BOT_TOKEN}
    assert loaded.environment["TELEGRAM_WORK_BOT_TOKEN"] == "2:older"
    assert loaded.config.agents.find("work").name == "${HOME}"


async def test_removing_an_agent_frees_its_chats_and_keeps_the_owner(clawbus):
    accounts = {
        "work": {"botToken": BOT_TOKEN, "allowFrom": [42]},
        "family": {
            "botToken": "2:b",
            "allowFrom": [7],
            "groups": {"-5": {"topics": {"3": {"agentId": "work"}}}},
        },
    }
    matches = [("work", "work"), ("main", "family"), ("work", "*")]
    clawbus.configure(
        agents={"list": [{"id": "main"}, {"id": "work"}]},
        channels={"telegram": {"accounts": accounts}},
        bindings=[{"agentId": a, "match": {"channel": "telegram", "accountId": b}} for a, b in matches],
    )
    assert "bound to   telegram family" in (await clawbus.run("agents", "list")).out
    assert (await clawbus.run("agents", "remove", "work")).code == 0
    config = load(clawbus.home).config
    assert [binding.agent_id for binding in config.bindings] == ["main"]
    assert (list(config.channels.telegram.bots), config.owners) == (["family"], {"telegram:42"})
