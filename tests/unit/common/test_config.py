import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.config import live as live_config
from clawbus_common.config.json5_positions import keys_in
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import load
from clawbus_common.config.source import ConfigError
from clawbus_common.home.paths import Home
from clawbus_common.text.redaction import Redactor

MODEL = {"agents": {"defaults": {"model": "fake/main"}}}


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path.resolve())


def write(home, config):
    home.config_file.write_text(config if isinstance(config, str) else json.dumps(MODEL | config))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"gateway": {"prot": 1}}, "gateway.prot: unknown key. Did you mean 'port'?"),
        (
            {"agents": {"list": [{"id": "a", "modle": "x/y"}]}},
            "agents.list[0].modle: unknown key. Did you mean 'model'?",
        ),
        ({"channels": {"telegram": {"accounts": {"a": {"token": "x"}}}}}, "Did you mean 'botToken'?"),
        ({"providers": {}}, "Did you mean 'models.providers'?"),
        ({"gateway": {"port": "many"}}, "gateway.port: Input should be a valid integer"),
        ({"gateway": {"auth": {"mode": "none"}}}, "gateway.auth.mode: Clawbus always asks for a token"),
        (
            {"gateway": {"auth": {"token": "${NO_SUCH_THING}"}}},
            "token: ${NO_SUCH_THING} is not set. Add NO_SUCH_THING=",
        ),
        (
            {"bindings": [{"agentId": "codr", "match": {"channel": "telegram"}}]},
            "bindings[0].agentId: There is no agent 'codr'. The agents are: main.",
        ),
        ({"terminals": {"devices": {"3c:84:27": {"person": "telegram:7"}}}}, "the device's MAC address"),
        ({"agents": {}}, "agents.defaults.model: no model is set"),
        ({"agents": {"defaults": {"model": "gpt-4o"}}}, "must be provider/id"),
        ({"agents": {"defaults": {"model": "a/b", "workspace": "."}}}, "holds the Clawbus home"),
        ({"agents": {"defaults": {"userTimezone": "Beijing"}}}, "userTimezone: it is not a time zone"),
        ({"agents": {"list": [{"id": "../up"}]}}, "agents.list[0].id: an agent's id"),
        ({"agents": {"list": [{"id": "a"}, {"id": "A"}]}}, "2 agents have the id 'a'"),
        ({"channels": {"telegram": {"allowFrom": ["@someone"]}}}, "numeric Telegram id"),
        ({"channels": {"telegram": {"botToken": "1:a", "dmPolicy": "open"}}}, 'adding "*"'),
        ({"pipelines": {"a": ["main", {"pipeline": "b"}], "b": [{"pipeline": "a"}]}}, "cycle: a → b → a"),
        ({"pipelines": {"a": ["main", "nobody"]}}, "pipelines.a: There is no agent 'nobody'"),
        ({"models": {"tiers": {"low": "tier/mid"}}}, "not other tiers"),
        ({"projects": {"a": {"folder": "log"}}}, "keeps other things there"),
        ({"budget": {"dailyUsd": -1}}, "budget.dailyUsd: Input should be greater than or equal to 0"),
        ({"$include": "../outside.json"}, "leaves the config's folder"),
        ({"$include": "clawbus.json"}, "includes itself"),
        ({"$include": "missing.json"}, "missing.json: No such file"),
        ('{\n  gateway: {\n    port: 1 bind: "lan" } }', "not valid JSON5: line 3"),
        ("{ gateway: {}, gateway: {} }", 'Duplicate key "gateway"'),
        (
            "{ gateway: {},\n gateway: {} }",
            'clawbus.json:2: Duplicate key "gateway". Merge it into the one on line 1',
        ),
        ('{"a": 1, "a": 2}', 'Duplicate key "a"'),
        ("{ language: “zh” }", "full-width or curly"),
        ('"tools": {}', "Put { before it"),
        ("", "clawbus init"),
        ('{\n\n gateway: { $include: "no.json" } }', "clawbus.json:3: $include"),
        ({"channels": {"telegram": {"tokenFile": "none"}}}, "channels.telegram.tokenFile: Cannot read"),
        ("[]", "must hold one object"),
    ],
)
def test_a_wrong_config_names_the_key_and_the_fix(home, config, message):
    write(home, config)
    with pytest.raises(ConfigError) as error:
        load(home)
    assert message in str(error.value)


def test_a_problem_is_placed_in_the_file_that_holds_it(home):
    write(
        home,
        '{\n  // gateway: { prot: 0 },\n  gateway: { $include: "网关 1.json5",\n bind: 1 },\n bindings: [\n{}] }',
    )
    (home.root / "网关 1.json5").write_text(
        "/* a\n b */ {\n  'prot': 1,\n}", encoding="utf-8-sig", newline="\r\n"
    )
    with pytest.raises(ConfigError) as error:
        load(home)
    assert {(each.file.name, each.line, each.key[-1]) for each in error.value.problems} == {
        ("网关 1.json5", 3, "prot"),
        ("clawbus.json", 4, "bind"),
        ("clawbus.json", 6, "agentId"),
        ("clawbus.json", 6, "match"),
    }
    assert "网关 1.json5:3: gateway.prot: unknown key" in str(error.value)


AWKWARD = st.text(alphabet="a/*\"'\\{[,:\n中", max_size=4)


@given(st.recursive(AWKWARD | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(AWKWARD, inner)))
def test_the_outline_has_every_key_once(value):
    def keys(value, key):
        items = (
            value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        )
        return [found for name, item in items for found in [(*key, name), *keys(item, (*key, name))]]

    assert [key for key, _ in keys_in(json.dumps(value))] == keys(value, ())


def test_an_escaped_emoji_is_one_character(home):
    write(home, r'{ agents: { list: [{ id: "a", model: "a/b", name: "\ud83e\udd9e" }] } }')
    assert load(home).config.agents.default.name == "🦞"


def test_a_schema_may_be_named(home):
    write(home, {"$schema": "./clawbus.schema.json"})
    assert load(home).warnings == ()


def test_a_config_as_windows_saves_it_is_the_same_config(home):
    text = '// 配置\n{agents: {defaults: {model: "${MODEL}"},},\n'
    text += 'channels: {telegram: {allowFrom: [42, "tg:7",]}},}\n'
    loaded = []
    for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n")]:
        home.config_file.write_text(text, encoding=encoding, newline=newline)
        home.env_file.write_text('export MODEL="fake/main"\n', encoding=encoding, newline=newline)
        loaded.append(load(home).config)
    assert loaded[0] == loaded[1]
    assert loaded[1].agents.defaults.model.primary == "fake/main"
    assert loaded[1].channels.telegram.allow_from == ["42", "7"]


def test_includes_merge_deeply_and_the_keys_beside_them_win(home):
    (home.root / "a.json5").write_text('{port: 1, bind: "lan", auth: {token: "a"}}')
    (home.root / "b.json5").write_text('{port: 2, auth: {mode: "token"}}')
    write(home, {"gateway": {"$include": ["a.json5", "b.json5"], "bind": "loopback"}})
    gateway = load(home).config.gateway
    assert (gateway.port, gateway.bind, gateway.auth.token) == (2, "loopback", "a")


def test_a_doubled_dollar_is_literal(home):
    write(home, {"gateway": {"auth": {"token": "$${HOME}"}}})
    assert load(home).config.gateway.auth.token == "${HOME}"


def test_an_openclaw_key_without_effect_loads_with_a_warning(home):
    write(home, {"meta": {"lastTouchedVersion": "2026.3.13"}})
    assert load(home).warnings == ("meta has no effect in Clawbus.",)


def test_accounts_inherit_all_but_the_token(home):
    telegram = {"botToken": "1:a", "allowFrom": [42], "accounts": {"work": {"botToken": "2:b"}}}
    write(home, {"channels": {"telegram": telegram}})
    config = load(home).config
    bots = config.channels.telegram.bots
    assert {name: (bot.bot_token, bot.allow_from) for name, bot in bots.items()} == {
        "default": ("1:a", ["42"]),
        "work": ("2:b", ["42"]),
    }
    assert config.owners == {"telegram:42"}


def test_secrets_are_found_in_token_files_addresses_and_options(home):
    (home.root / "bot token.txt").write_text("123:from-a-file\r\n")
    servers = {
        "a": {"url": "https://example.org/mcp?v=harmless&key=in-a-query"},
        "b": {
            "command": "x",
            "args": ["--api-key", "after-a-flag", "--token=in-a-flag", "--root", "harmless"],
        },
    }
    write(home, {"channels": {"telegram": {"tokenFile": "bot token.txt"}}, "mcp": {"servers": servers}})
    loaded = load(home)
    assert loaded.config.channels.telegram.bots["default"].bot_token == "123:from-a-file"
    assert {"123:from-a-file", "in-a-query", "after-a-flag", "in-a-flag"} <= loaded.secrets
    assert "harmless" not in loaded.secrets


def test_a_secret_that_is_a_word_is_hidden_in_text_and_changes_no_name():
    event = {"ref": "telegram/x", "to": {"channel": "telegram"}, "text": "it is telegram"}
    redacted = json.loads(Redactor(["telegram"]).json(json.dumps(event).encode()))
    assert redacted == event | {"text": "it is [redacted]"}


def test_a_reload_keeps_the_last_good_config(home):
    write(home, {"gateway": {"port": 1}})
    live = LiveConfig(home)
    write(home, {"gateway": {"prot": 22}})
    assert live.current.gateway.port == 1
    assert "gateway.prot" in live.problem
    write(home, {"gateway": {"port": 333}})
    assert (live.current.gateway.port, live.problem) == (333, None)


def test_a_save_during_a_read_is_taken_up_though_the_kernel_dates_it_before_the_read(home, monkeypatch):
    def load_and_save(*arguments):
        loaded = load(*arguments)
        monkeypatch.undo()
        write(home, {"gateway": {"port": 2}})
        return loaded

    # A file's time lags the clock by up to 10 ms, at 100 timer ticks a second.
    for _ in range(20):
        write(home, {"gateway": {"port": 1}})
        monkeypatch.setattr(live_config, "load", load_and_save)
        monkeypatch.setattr(time, "time_ns", lambda real=time.time_ns: real() + 5_000_000)
        assert LiveConfig(home).current.gateway.port == 2
