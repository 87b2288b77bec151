"""The command line speaks the home's language, and nothing depends on the English wording."""

import pytest
import typer

from clawbus.commands.help_texts import help_messages, may_show_help
from clawbus.language import home_language, speak_home_language
from clawbus.main import app
from clawbus.openclaw_import.pruning import prune
from clawbus.openclaw_import.report import ImportReport
from clawbus.settings.changing import set_setting
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import load
from clawbus_common.config.source import ConfigError
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import in_language, translate, use_language

CHINESE = '{language: "zh", agents: {defaults: {model: "openai/a"}}, %s}'


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAWBUS_HOME", str(tmp_path))
    return Home.from_environment()


@pytest.mark.parametrize(
    ("config", "locale", "language"),
    [
        ('{language: "zh"}', "C.UTF-8", "zh"),
        ('{language: "zh", misspelt: 1}', "C.UTF-8", "zh"),
        ('{$include: "more.json"}', "C.UTF-8", "zh"),
        ('{language: "${SPOKEN}"}', "C.UTF-8", "zh"),
        ('{language: "en"}', "zh_CN.UTF-8", "en"),
        ("{}", "zh_CN.UTF-8", "en"),
        ("{language:", "zh_CN.UTF-8", "zh"),
        (None, "zh_CN.UTF-8", "zh"),
        (None, "de_DE.UTF-8", "en"),
    ],
)
def test_the_language_is_the_configs_or_else_the_locales(home, monkeypatch, config, locale, language):
    monkeypatch.setenv("LC_ALL", locale)
    (home.root / "more.json").write_text('{language: "zh"}')
    home.env_file.write_text("SPOKEN=zh\n")
    if config:
        home.config_file.write_text(config)
    assert home_language(home) == language


def test_a_config_that_cannot_be_parsed_is_explained_in_the_locales_language(home, monkeypatch):
    monkeypatch.setenv("LC_ALL", "zh_CN.UTF-8")
    home.config_file.write_text("{language:")
    speak_home_language()
    with pytest.raises(ConfigError, match="不是有效的 JSON5"):
        load(home)


def test_a_broken_change_is_worded_in_the_last_good_configs_language(home):
    home.config_file.write_text(CHINESE % "")
    config = LiveConfig(home)
    use_language(lambda: config.current.language)
    home.config_file.write_text(CHINESE % "gateway: {port: 70000}")
    assert config.current.gateway.port == 18789
    assert "gateway.port: 取值应小于或等于 65535。" in config.problem


def test_setting_a_key_without_effect_says_so_in_chinese(home):
    home.config_file.write_text(CHINESE % "logging: {}, ui: {}")
    with in_language("zh"):
        assert set_setting(home, "logging.level", "debug")[1] == ["logging 在 Clawbus 中不起作用。"]


def test_an_import_prunes_the_same_in_each_language(home):
    def pruned(language):
        tree = {
            "agents": {"defaults": {"model": "openai/a", "strange": 1}},
            "channels": {"telegram": {"botToken": "1:a", "dmPolicy": "open"}},
            "hooks": {"news": {"token": "0123456789abcdef", "prompt": "Say ${NOT_SET}"}},
            "mcp": {"servers": {"s": {"command": "run", "strange": 1}}},
        }
        report = ImportReport("", "", dry_run=True)
        with in_language(language):
            prune(tree, {}, home, report)
        return tree, len(report.problems), len(report.unsupported)

    assert pruned("zh") == pruned("en")
    assert pruned("zh")[0]["channels"]["telegram"]["dmPolicy"] == "pairing"


def test_every_help_text_is_translated():
    messages = help_messages(typer.main.get_command(app))
    assert [text for text in messages if translate("zh", text) == text] == ["telegram"]


@pytest.mark.parametrize(
    ("arguments", "shows_help"),
    [("", True), ("gateway", True), ("config get -h", True), ("chat", False), ("config get bus", False)],
)
def test_the_language_is_looked_up_only_for_help(arguments, shows_help):
    assert may_show_help(typer.main.get_command(app), arguments.split()) is shows_help
