"""Settings that would load and cannot work are refused where they are written."""

import json

import pytest

from clawbus.settings.changing import set_setting, unset_setting
from clawbus.settings.validation import validated
from clawbus.setup.agents import add_agent
from clawbus_common.config.loading import InvalidConfig, load
from clawbus_common.home.paths import Home

CONFIG = {
    "models": {"providers": {"lab": {"baseUrl": "http://127.0.0.1:9/v1"}}},
    "agents": {
        "defaults": {"model": {"primary": "lab/big", "fallbacks": ["lab/small"]}},
        "list": [{"id": "main"}],
    },
    "hooks": {"door": {"token": "hook-token-0123456789"}},
}
MODEL_KEYS = [
    *(
        f"{agent}.{key}"
        for agent in ("agents.defaults", "agents.list.main")
        for key in ("model", "model.primary", "subagents.model", "heartbeat.model", "memorySearch.model")
    ),
    "agents.defaults.model.fallbacks[1]",
    "agents.defaults.compaction.model",
    "agents.list.main.budget.downgradeTo",
    "budget.downgradeTo",
    "models.tiers.low",
    "hooks.door.model",
    "terminals.speech.stt",
    "terminals.speech.tts",
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    home = Home(tmp_path / ".clawbus")
    home.root.mkdir()
    home.config_file.write_text(json.dumps(CONFIG))
    return home


def refusal(home, key, value):
    before = home.config_file.read_text()
    with pytest.raises(InvalidConfig) as refused:
        set_setting(home, key, value)
    assert home.config_file.read_text() == before
    return str(refused.value)


@pytest.mark.parametrize("key", MODEL_KEYS)
def test_an_unknown_provider_is_refused_with_the_one_that_was_meant(home, key):
    assert "Did you mean anthropic/x?" in refusal(home, key, "antropic/x")
    set_setting(home, key, "groq/x")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("agents.defaults.model", "Lab/big", "Did you mean lab/big?"),
        ("agents.defaults.model", "kimi/k3", "Did you mean moonshot/k3?"),
        ("agents.defaults.model", "tier/hihg", "tier/high"),
        ("agents.defaults.compaction.model", "small", "Did you mean lab/small?"),
        ("agents.defaults.memorySearch.provider", "opnai", "Did you mean openai"),
        ('agents.defaults.models["antropic/x"].alias', "x", "Did you mean anthropic/x?"),
        ("agents.defaults", "{ model: 'nobody/x' }", "models.providers"),
        ("tools.exec.grants", "[{ folders: ['~'] }]", "Name a folder inside it"),
        ("agents.list.main.tools.exec.grants[0].folders", "['/']", "Name a folder inside it"),
        ("tools.exec.grants", "[{ folders: ['state'] }]", "only workspaces"),
        ("tools.exec.grants", "[{ env: ['CLAWBUS_GATEWAY_TOKEN'] }]", "opens Clawbus itself"),
        ("tools.exec.grants", "[{ env: ['$GH_TOKEN'] }]", "name alone"),
        ("agents.defaults.model", "anthropic/anthropic/x", "Did you mean anthropic/x?"),
        ("agents.defaults.model", "anthropic/claude sonnet", "no spaces"),
        ("tools.exec.grants", "[{ prefix: 'git *', network: true }]", "a prefix takes no *"),
        ("tools.exec.grants", "[{ folders: ['~/code/*'] }]", "name takes no *"),
        ("tools.exec.grants", "[{ files: ['.env'] }]", "keys or log"),
        ("tools.exec.grants", "[{ hosts: ['https://example.org/'] }]", "name alone"),
        ("tools.exec.grants", "[{}]", "grants nothing"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cure(home, key, value, words):
    assert words in refusal(home, key, value)


def test_an_agent_with_an_unknown_provider_is_not_added(home):
    with pytest.raises(InvalidConfig, match="Did you mean anthropic/x"):
        add_agent(home, "coder", name=None, model="antropic/x", bot_token=None)

    assert not load(home).config.agents.find("coder")
    assert not (home.root / "workspace-coder").exists()


def test_a_provider_that_is_in_use_cannot_be_removed(home):
    with pytest.raises(InvalidConfig, match="no provider 'lab'"):
        unset_setting(home, "models.providers.lab")


@pytest.mark.parametrize(
    ("value", "fallbacks"),
    [
        ("lab/new", ["lab/small"]),
        ("{ primary: 'lab/new' }", ["lab/small"]),
        ("{ primary: 'lab/new', fallbacks: [] }", []),
    ],
)
def test_setting_a_model_keeps_its_fallbacks_unless_it_names_others(home, value, fallbacks):
    set_setting(home, "agents.defaults.model", value)

    model = load(home).config.agents.defaults.model
    assert (model.primary, model.fallbacks) == ("lab/new", fallbacks)


def test_a_config_with_such_settings_loads_takes_other_changes_and_fails_validation(home):
    text = json.dumps(CONFIG | {"tools": {"exec": {"grants": [{"network": True}, {"folders": ["~"]}]}}})
    home.config_file.write_text(text.replace("lab/small", "antropic/x"))

    set_setting(home, "agents.defaults.model", "lab/new")
    unset_setting(home, "tools.exec.grants[0]")
    set_setting(home, "tools.exec.grants[1]", "{ prefix: 'make', folders: ['~/code'] }")

    with pytest.raises(InvalidConfig) as invalid:
        validated(home)
    assert [problem.key for problem in invalid.value.problems] == [
        ("agents", "defaults", "model", "fallbacks", 0),
        ("tools", "exec", "grants", 0, "folders", 0),
    ]
