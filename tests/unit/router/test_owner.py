"""Who the owner is, where the config only implies it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus.settings.changing import set_setting, unset_setting
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.loading import load
from clawbus_common.config.ownership import settle_pin
from clawbus_common.home.paths import Home

ALLOW_FROM = "channels.telegram.allowFrom"


def write(home, telegram):
    model = "{ defaults: { model: 'openai/x' } }"
    home.config_file.write_text(f"{{ agents: {model}, channels: {{ telegram: {telegram} }} }}")


def owners(home):
    return load(home).config.owners


@pytest.fixture
def home(tmp_path):
    write(home := Home(tmp_path), {"botToken": "1:a", "allowFrom": [42]})
    return home


def test_a_friend_who_is_put_first_by_a_command_is_not_the_owner(home):
    _, notes = set_setting(home, ALLOW_FROM, "[77, 42]")

    assert owners(home) == {"telegram:42"}
    assert "still telegram:42" in notes[0]


def test_the_owner_is_changed_by_naming_another_and_stays_changed(home):
    set_setting(home, ALLOW_FROM, "[42, 77]")

    assert set_setting(home, "commands.ownerAllowFrom", "[77]")[1] == ["The owner is now telegram:77."]
    unset_setting(home, "commands.ownerAllowFrom")
    assert owners(home) == {"telegram:77"}


def test_a_second_owner_is_one_only_while_they_are_named(home):
    set_setting(home, ALLOW_FROM, "[42, 77]")
    set_setting(home, "commands.ownerAllowFrom", "[77, 42]")
    assert owners(home) == {"telegram:42", "telegram:77"}

    unset_setting(home, "commands.ownerAllowFrom")
    assert owners(home) == {"telegram:42"}


def test_an_owner_who_is_taken_off_the_list_has_no_heir(home):
    settle_pin(home, ["telegram:42"])

    _, notes = set_setting(home, ALLOW_FROM, "[77]")
    assert owners(home) == set()
    assert "commands.ownerAllowFrom" in notes[0]
    set_setting(home, ALLOW_FROM, "[77, 42]")
    assert owners(home) == {"telegram:42"}


def test_a_mistyped_id_is_corrected_before_the_first_start(home):
    set_setting(home, ALLOW_FROM, "[43]")
    set_setting(home, ALLOW_FROM, "[77, 43]")

    assert owners(home) == {"telegram:43"}


PEOPLE = st.lists(st.sampled_from([42, 77, 88, "*"]), unique=True)


@settings(max_examples=25)
@given(st.lists(st.tuples(PEOPLE, PEOPLE), min_size=1, max_size=4))
def test_no_run_of_edits_by_hand_makes_another_the_owner(tmp_path_factory, edits):
    write(home := Home(tmp_path_factory.mktemp("home")), {"botToken": "1:a", "allowFrom": [42]})
    home.log.mkdir()
    live = LiveConfig(home)
    for top, own in edits:
        write(home, {"allowFrom": top, "accounts": {"other": {"botToken": "2:b", "allowFrom": own}}})
        expected = {"telegram:42"} if {42, "*"} & {*top, *own} else set()
        assert live.current.owners == LiveConfig(home).current.owners == expected
