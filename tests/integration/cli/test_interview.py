"""`clawbus init` at a real terminal and from a script, against the fake provider and the fake Telegram."""

import asyncio
import shutil
from typing import get_args

import pytest

from clawbus.commands.setup import ProviderName
from clawbus.settings.presets import MODEL_FOR_KEY, PRESETS
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import load
from clawbus_common.config.sections.models import Models
from clawbus_runner.models.adapter.setup import import_litellm
from clawbus_runner.models.catalogue.prices import price_of
from clawbus_runner.public import try_keys
from tests.fakes.other_formats import FakeOllama
from tests.fakes.provider import API_KEY, Failure
from tests.support.harness import until
from tests.support.terminal import CTRL_C, CTRL_D, in_terminal

WRONG_KEY = "sk-wrong-key-0123456789"


@pytest.fixture
def newcomer(clawbus, tmp_path):
    """No home at all."""
    shutil.rmtree(clawbus.home.root)
    clawbus.env |= {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8", "TZ": "Europe/Berlin"}
    return clawbus


def files_of(clawbus):
    return {path: path.read_bytes() for path in clawbus.home.root.rglob("*") if path.is_file()}


async def test_a_chinese_interview_asks_again_until_all_works_and_a_second_one_keeps_it(newcomer, telegram):
    bot, url = telegram.add_bot(), newcomer.provider.url
    async with in_terminal(newcomer, "init", "--base-url", url, "--telegram-api-root", telegram.url) as user:
        await user.answer("Language / 语言", "２")
        await user.answer("使用哪家的模型", "42")
        await user.answer("请输入 1 到 10", "DeepSeek")
        await user.answer("模型")
        await user.answer("API 密钥", WRONG_KEY)
        await user.answer("密钥未通过验证", f' "{API_KEY}" ')
        await user.answer("什么样的团队", "2")
        await user.answer("Telegram 机器人吗", "y")
        await user.answer("机器人令牌", "123:wrong")
        await user.sees("令牌未通过验证")
        await user.answer("机器人令牌", bot.token)
        await user.answer("时区", "火星")
        await user.answer("没有这个时区", "北京")
        await user.answer("每天最多", "-1")
        await user.answer("预算请填", "$2.5")
        assert not newcomer.home.root.exists()
        await user.answer("~/Desktop", "n")
        await user.sees("?start=")
        assert await user.exit_code() == 0
    config = load(newcomer.home).config
    assert config.model_chain(config.agents.default) == ["deepseek/deepseek-flash"]
    assert config.models.providers["deepseek"].api_key == API_KEY
    assert config.channels.telegram.bots["default"].bot_token == bot.token
    assert [agent.id for agent in config.agents.all] == ["main", "work", "study"]
    assert (config.language, str(config.timezone), config.budget.daily_usd) == ("zh", "Asia/Shanghai", 2.5)
    assert config.terminals.output_dirs == []
    assert [request.body["max_tokens"] for request in newcomer.provider.requests] == [16]
    assert all(secret not in user.screen for secret in (API_KEY, WRONG_KEY, bot.token))
    before = files_of(newcomer)
    for secret, holders in ((API_KEY, [".env"]), (bot.token, [".env"]), (WRONG_KEY, [])):
        assert [path.name for path, data in before.items() if secret.encode() in data] == holders
    assert newcomer.home.env_file.stat().st_mode & 0o077 == 0

    async with in_terminal(newcomer, "init") as user:
        for question in (
            "Language",
            "保持 deepseek/",
            "保持现有的智能体",
            "[Asia/Shanghai",
            "[2.5",
            "~/Desktop",
        ):
            await user.answer(question)
        assert await user.exit_code() == 0
    assert files_of(newcomer) == before
    assert len(newcomer.provider.requests) == 1


async def test_enter_alone_makes_a_home_with_the_local_model(newcomer):
    async with in_terminal(newcomer, "init") as user:
        for question in (
            "Language",
            "Whose model",
            "Which team",
            "Telegram",
            "Time zone",
            "a day",
            "Desktop",
        ):
            await user.answer(question)
        assert await user.exit_code() == 0
    config = load(newcomer.home).config
    assert [ref.split("/")[0] for ref in config.model_chain(config.agents.default)] == ["local", "local"]
    assert (config.agents.defaults.user_timezone, config.budget.daily_usd) == ("Europe/Berlin", 10)
    assert config.terminals.output_dirs == ["~/Desktop"]


@pytest.mark.parametrize("keys", [CTRL_C, CTRL_D])
async def test_leaving_at_the_last_question_writes_nothing(newcomer, keys):
    flags = "--language en --provider local --team seven --no-telegram --timezone UTC --budget 3"
    async with in_terminal(newcomer, "init", *flags.split()) as user:
        await user.sees("[Y/n]: ")
        user.press(keys)
        await user.sees("Nothing was saved")
        assert await user.exit_code() == 130
    assert not newcomer.home.root.exists()


async def test_a_failed_trial_can_be_repeated_and_ctrl_c_in_it_changes_nothing(clawbus):
    before = files_of(clawbus)
    clawbus.provider.play(Failure(402))
    async with in_terminal(clawbus, "init", "--provider", "custom") as user:
        await user.answer("Address", "localhost")
        await user.sees("Give the address")
        await user.answer("Address", f"{clawbus.provider.url}/chat/completions")
        await user.answer("Model", "main")
        await user.answer("API key", API_KEY)
        await user.sees("no credit")
        clawbus.provider.script = lambda _: asyncio.Event().wait()
        await user.answer("What now", "retry")
        await until(lambda: len(clawbus.provider.requests) == 2)
        user.press(CTRL_C)
        assert await user.exit_code() == 130
    assert "Traceback" not in user.screen
    assert files_of(clawbus) == before


async def test_flags_set_up_a_home_that_answers_though_the_shell_has_a_stale_key(newcomer, telegram):
    bot = telegram.add_bot()
    newcomer.env["MOONSHOT_API_KEY"] = WRONG_KEY
    flags = (
        f"--provider kimi --base-url {newcomer.provider.url} --api-key - --telegram-token - --budget none "
        f"--telegram-owner 42 --telegram-api-root {telegram.url} --timezone asia/tokyo"
    )
    result = await newcomer.run("init", *flags.split(), stdin=f"\ufeff{API_KEY}\r\n{bot.token}\r\n")
    assert result.code == 0, result.err
    config = load(newcomer.home).config
    assert (config.budget.daily_usd, str(config.timezone)) == (None, "Asia/Tokyo")
    assert config.owners == {"telegram:42"}
    assert "CLAWBUS_MOONSHOT_API_KEY" in newcomer.home.config_file.read_text()
    assert await try_keys(LiveConfig(newcomer.home), ["moonshot/kimi-k3"]) == {"moonshot/kimi-k3": None}


async def test_without_a_terminal_a_wrong_key_is_an_error_and_nothing_is_made(newcomer):
    flags = f"--provider qwen --base-url {newcomer.provider.url} --api-key {WRONG_KEY}"
    result = await newcomer.run("init", *flags.split())
    assert result.code == 1 and "The key was refused" in result.err
    assert WRONG_KEY not in result.out + result.err
    assert not newcomer.home.root.exists()


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("--provider deepseek --no-check", "--api-key"),
        ("--api-key sk-0123456789 --no-check", "--provider"),
        ("--provider custom --model m --no-check", "--base-url"),
        ("--timezone Mars", "Asia/Shanghai"),
        ("--telegram-token nonsense", "not a bot token"),
    ],
)
async def test_a_flag_that_is_wrong_or_missing_is_named(newcomer, flags, hint):
    result = await newcomer.run("init", *flags.split())
    assert result.code == 1 and hint in result.err
    assert not newcomer.home.root.exists()


async def test_plain_init_contacts_nobody(clawbus):
    assert (await clawbus.run("init")).code == 0
    assert clawbus.provider.requests == []


async def test_a_new_provider_keeps_the_others_and_never_gets_their_key(clawbus):
    clawbus.configure(agents={"defaults": {"model": {"primary": "fake/main", "fallbacks": ["fake/spare"]}}})
    for flags in (f"/a --api-key {API_KEY}", "/b"):
        result = await clawbus.run(
            *f"init --no-check --model m --base-url {clawbus.provider.url}{flags}".split()
        )
        assert result.code == 0, result.err
    config = load(clawbus.home).config
    keys = {name: provider.api_key for name, provider in config.models.providers.items()}
    assert keys == {"fake": API_KEY, "custom": API_KEY, "custom2": None}
    assert config.model_chain(config.agents.default) == ["custom2/m", "fake/spare"]


async def test_a_kimi_key_goes_to_its_region_and_a_new_key_keeps_the_model(newcomer):
    first = "--language zh --model kimi-k2.5"
    for flags, url in ((first, "https://api.moonshot.cn/v1"), ("--region international", None)):
        await newcomer.run(*f"init --no-check --provider kimi --api-key {API_KEY} {flags}".split())
        config = load(newcomer.home).config
        assert config.models.providers["moonshot"].base_url == url
        assert config.agents.defaults.model.primary == "moonshot/kimi-k2.5"


async def test_ollama_is_tried_and_saved_with_a_window_that_a_home_server_holds(newcomer):
    async with FakeOllama("ollama") as ollama:
        flags = f"--provider ollama --base-url {ollama.url} --model qwen3:8b --api-key {ollama.key}"
        result = await newcomer.run("init", *flags.split())
    assert result.code == 0, result.err
    assert ollama.requests[0].body["options"]["num_ctx"] == 32_768
    assert load(newcomer.home).config.models.lookup("ollama/qwen3:8b")[1].context_window == 32_768


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (Failure(401), "key"),
        (Failure(429, '{"error": {"message": "insufficient_quota"}}'), "credit"),
        (Failure(404, '{"error": {"message": "The model does not exist"}}'), "model"),
        (Failure(404, "404 page not found"), "address"),
        (Failure(503), "outage"),
        (Failure(400, '{"error": {"message": "max_tokens or model output limit was reached"}}'), None),
    ],
)
async def test_a_trial_says_why_it_failed(clawbus, failure, cause):
    clawbus.provider.play(failure)
    (refusal,) = (await try_keys(LiveConfig(clawbus.home), ["fake/main", "local/any"])).values()
    assert (refusal and refusal.cause) == cause


def test_every_preset_has_a_flag_and_a_price_so_that_budgets_hold():
    assert list(get_args(ProviderName)) == list(PRESETS)
    assert [ref for ref in MODEL_FOR_KEY.values() if not price_of(import_litellm(), Models(), ref)] == []


async def test_ctrl_c_in_the_chat_stops_the_turn_and_the_chat_goes_on(gateway):
    gateway.provider.script = lambda _: asyncio.Event().wait()
    async with in_terminal(gateway, "chat") as user:
        await user.sees("Ctrl-D leaves")
        await user.sees(">")
        user.press("think for ever\r")
        await until(lambda: gateway.provider.requests)
        user.press(CTRL_C)
        await user.sees("This was stopped")
        gateway.provider.play("Still with you.")
        await user.sees(">")
        user.press("are you there?\r")
        await user.sees("Still with you.")
        await user.sees("(Answered by")
        await user.sees(">")
        user.press(CTRL_D)
        assert await user.exit_code() == 0
    assert [event.failure for event in await gateway.events("reply.ready")].count("stopped") == 1
