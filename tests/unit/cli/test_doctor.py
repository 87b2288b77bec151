import pytest

from clawbus.doctor.bindings import check_bindings
from clawbus.doctor.repairs import repair
from clawbus.doctor.team import check_team
from clawbus_common.config.loading import load
from clawbus_common.config.schema import Config
from clawbus_common.config.source import ConfigError
from clawbus_common.home.paths import Home
from tests.unit.cli.doctor_helpers import MODEL, warnings


@pytest.fixture
def home(tmp_path):
    tmp_path.chmod(0o700)
    return Home(tmp_path.resolve())


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        (
            f"{MODEL}, tools: {{ agentToAgent: {{ enabled: true }} }} // end",
            lambda c: c.tools.agent_to_agent.enabled,
        ),
        (
            '{ id: "boss", model: "a/b", ' + MODEL + " }",
            lambda c: [a.id for a in c.agents.all] == ["main", "boss"],
        ),
        ('{ id: "boss", model: "a/b" }', lambda c: c.model_chain(c.agents.find("boss")) == ["a/b"]),
        ('{ openai: { apiKey: "k" }, ' + MODEL + " }", lambda c: c.models.providers["openai"].api_key == "k"),
        ("{ language: 'zh' }", lambda c: c.language == "zh" and c.model_chain(c.agents.default)),
        ("{ Session: { dm_scope: 'main' }, " + MODEL + " }", lambda c: c.session.dm_scope == "main"),
        (
            '{ agents: { entries: { a: { model: "a/b" } } }, memory: { search: { provider: "none" } } }',
            lambda c: c.memory_search(c.agents.find("a")).provider == "none",
        ),
    ],
)
def test_shapes_that_are_repaired(home, text, holds):
    home.config_file.write_text(text)
    with pytest.raises(ConfigError):
        load(home)
    assert (repair(home).backup / "clawbus.json").read_text() == text
    assert holds(load(home).config)


@pytest.mark.parametrize(
    "text",
    [
        '{ agents: { defualts: { model: "a/b" } } }',
        '{ channels: { telegram: { token: "1:a", botToken: "2:b" } } }',
        '{ channels: { telegram: { allowFrom: ["MY_USER_ID", 43] } } }',
        '{ providers: { a: { apiKey: "1" } }, models: { providers: { a: { apiKey: "2" } } } }',
        "{ gateway: { prot: 1 } }",
        "{ gateway: ",
        "[]",
    ],
)
def test_what_would_be_a_guess_is_left_alone(home, text):
    home.config_file.write_text(text)
    assert repair(home).backup is None
    assert home.config_file.read_text() == text


@pytest.mark.parametrize(
    ("match", "cause"),
    [
        ({"channel": "discord"}, "no channel 'discord'"),
        ({"guildId": "1"}, "guildId"),
        ({"accountId": "wrok"}, "no enabled account 'wrok'"),
        ({"peer": {"kind": "direct", "id": "我的 ID"}}, "not a person's Telegram id"),
        ({"peer": {"kind": "direct", "id": 43}}, "does not answer 43"),
        ({"peer": {"kind": "group", "id": 100}}, "negative number"),
        ({"peer": {"kind": "group", "id": -200}}, "does not serve -200"),
        ({"accountId": "default"}, "bindings[0] has the same match"),
        ({"peer": {"kind": "dm", "id": 42}}, None),
        ({"peer": {"kind": "group", "id": "-100:topic:7"}}, None),
        ({"keywords": ["code"]}, None),
        ({"channel": "xiaozhi"}, None),
    ],
)
def test_bindings_that_can_never_match(match, cause):
    bot = {"botToken": "1:a", "dmPolicy": "allowlist", "allowFrom": [42], "groups": {"-100": {}}}
    bindings = [{"agentId": "main", "match": {"channel": "telegram", **each}} for each in ({}, match)]
    found = warnings(
        check_bindings(Config.model_validate({"channels": {"telegram": bot}, "bindings": bindings}))
    )
    assert found.startswith("bindings[1]") and cause in found if cause else not found


@pytest.mark.parametrize(
    ("delegates_to", "tools", "cause"),
    [
        ([], {}, "main cannot reach coder"),
        (["coder", "codr"], {}, "agents.list[0].subagents.allowAgents: There is no agent 'codr'"),
        ([], {"agentToAgent": {"enabled": True, "allow": ["main"]}}, "put both main and coder"),
        (
            ["*"],
            {"agentToAgent": {"enabled": True}, "sessions": {"visibility": "tree"}},
            'visibility is "tree"',
        ),
        (["cod*"], {}, None),
        ([], {"agentToAgent": {"enabled": True}}, None),
    ],
)
def test_agents_that_cannot_reach_each_other(delegates_to, tools, cause):
    agents = [{"id": "main", "subagents": {"allowAgents": delegates_to}}, {"id": "coder"}]
    found = warnings(check_team(Config.model_validate({"agents": {"list": agents}, "tools": tools})))
    assert cause in found if cause else not found
