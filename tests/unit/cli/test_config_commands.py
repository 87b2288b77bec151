import json

import pytest

from clawbus.settings.changing import set_setting, unset_setting
from clawbus.settings.reading import read_setting
from clawbus_common.config.loading import load
from clawbus_common.config.source import ConfigError
from clawbus_common.home.paths import Home
from tests.unit.cli.config_commands_helpers import CONFIG, fill


@pytest.fixture
def home(tmp_path):
    return fill(Home(tmp_path.resolve()))


def get(home, key):
    return read_setting(home, key, show_secrets=False)


def contents(home):
    return [file.read_text() for file in (home.config_file, home.env_file, home.root / "team/agents.json5")]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("agents.list[1].id", "coder"),
        ("agents.list.1.id", "coder"),
        ("agents.list.coder", {"id": "coder"}),
        ("agents.defaults.model.primary", "lab/big"),
        ("session.dmScope", "per-channel-peer"),
        ("budget.dailyUsd", None),
        ("budget.dailyTokens", 5_000_000),
        ("models.providers.lab.timeoutSeconds", 300),
        ("models.providers.lab.apiKey", "[redacted]"),
        ("models.providers.lab.headers.X", "[redacted]"),
        ("models.providers.lab.baseUrl", "http://me:[redacted]@lab.test/v1"),
        ("mcp.servers.s.args", ["--token", "[redacted]", "[redacted]"]),
        ("mcp.servers.s.args[1]", "[redacted]"),
    ],
)
def test_get(home, key, value):
    assert get(home, key) == value


def test_the_whole_config_is_shown_without_secrets(home):
    shown = json.dumps(get(home, ""))
    assert "lab/big" in shown
    assert not [secret for secret in ("short", ":pw@", "abc", "a-long") if secret in shown]


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("gatway.port", "Did you mean gateway.port?"),
        ("bus.url", "bus.url is not set"),
        ("models.providers.nobody.timeoutSeconds", "models.providers.nobody is not set"),
        ("agents.list.coder.subagents.maxHops", "see agents.defaults"),
        ("agents.list.nobody.name", "no entry 'nobody'"),
        ("a..b", "is not a key"),
    ],
)
def test_get_says_why_there_is_no_value(home, key, cause):
    with pytest.raises(ConfigError) as error:
        get(home, key)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("gateway.mode", "local", "local"),
        ("agents.list.coder.name", "1e5", "1e5"),
        ("agents.list.coder.name", "小 助手", "小 助手"),
        ("agents.list[2]", "{ id: 'third', }", {"id": "third"}),
        ("agents.list[2].id", "third", "third"),
        ("agents.defaults.model.fallbacks", '["lab/small"]', ["lab/small"]),
        ('agents.defaults.models["lab/v1.5"].alias', "old", "old"),
        ("channels.telegram.groups.-100.requireMention", "false", False),
        ("channels.telegram.allowFrom[0]", "42", "42"),
        ("budget.monthlyUsd", "2.5", 2.5),
    ],
)
def test_what_is_set_is_got_and_comments_stay(home, key, text, value):
    set_setting(home, key, text)
    assert get(home, key) == value
    assert load(home).config.agents.defaults.model.primary == "lab/big"
    assert all(comment in "".join(contents(home)) for comment in ("我的配置", "not the usual", "/* new */"))


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("gateway.port", "70000", "clawbus.json:3: gateway.port: Input should be less"),
        ("gateway.prot", "1", "Did you mean 'port'?"),
        ("budget.dailyUsd", "NaN", "budget.dailyUsd"),
        ("bindings", '[{agentId: "nobody", match: {}}]', "no agent 'nobody'"),
        ("bindings", "[{agentId: nobody}]", "not valid JSON5"),
        ("hooks.door.token", "too-short", "at least 16"),
        ("bus.url", "${NO_SUCH_THING}", "is not set"),
        ("agents.list[7].name", "x", "agents.list[7]"),
        ("gateway.port[0]", "1", "gateway.port"),
    ],
)
def test_a_wrong_change_writes_nothing(home, key, text, cause):
    before = contents(home)
    with pytest.raises(ConfigError) as error:
        set_setting(home, key, text)
    assert cause in str(error.value)
    assert contents(home) == before


def test_a_key_goes_to_the_env_file_and_is_replaced_there(home):
    for secret in ("sk-first-secret", "sk-second 'secret'"):
        set_setting(home, "models.providers.lab.apiKey", secret)
        assert load(home).config.models.providers["lab"].api_key == secret
    assert "sk-" not in home.config_file.read_text()
    assert "sk-first" not in home.env_file.read_text()


def test_the_secrets_inside_an_object_go_to_the_env_file_too(home):
    accounts = '{"a-b": {botToken: "1:first"}, a_b: {botToken: "2:second"}}'
    set_setting(home, "channels.telegram", f"{{accounts: {accounts}}}")
    assert [bot.bot_token for bot in load(home).config.channels.telegram.bots.values()] == [
        "1:first",
        "2:second",
    ]
    assert ":first" not in home.config_file.read_text() and ":second" not in home.config_file.read_text()


def test_a_broken_config_is_repaired_a_step_at_a_time(home):
    home.config_file.write_text(CONFIG.replace("port: 18000", 'prot: 1, bind: "all"'))
    with pytest.raises(ConfigError, match="Nothing was changed"):
        set_setting(home, "gateway.bind", "everywhere")
    assert "Still wrong: clawbus.json:3: gateway.bind" in unset_setting(home, "gateway.prot")[1][0]
    set_setting(home, "gateway.bind", "lan")
    assert load(home).config.gateway.bind == "lan"


def test_a_key_that_is_needed_cannot_be_unset(home):
    with pytest.raises(ConfigError, match="no model is set"):
        unset_setting(home, "agents.defaults.model.primary")
