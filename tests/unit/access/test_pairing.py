"""What approving a pairing code opens, and how long a code lasts."""

from datetime import UTC, datetime, timedelta

import pytest

from clawbus_common.access.pairing import Pairing
from clawbus_common.access.policy import judge
from clawbus_common.config.loading import load
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from tests.unit.access.messages import said

GROUP = "-100"


@pytest.mark.parametrize("owners", [{}, {"allowFrom": [42]}])
async def test_approving_a_guest_opens_one_bots_private_chat_and_nothing_else(clawbus, owners):
    telegram = {"botToken": "1:a", "groups": {"*": {}}, "accounts": {"work": {"botToken": "2:b"}}}
    clawbus.configure(channels={"telegram": telegram | owners})
    before, pairing = load(clawbus.home).config, Pairing(clawbus.home)

    pairing.approve(pairing.ask(said("77")).code, as_owner=False)

    config = load(clawbus.home).config
    places = [said("77"), said("77", account="work"), said("77", chat=GROUP, mentioned=True)]
    assert [judge(config, message) for message in places] == ["allowed", "stranger", "overheard"]
    assert config.owners == before.owners
    assert judge(config, said("42")) == judge(before, said("42"))


async def test_an_owner_is_let_in_though_allow_from_lists_others(clawbus):
    clawbus.configure(channels={"telegram": {"botToken": "1:a", "allowFrom": [77]}})
    pairing = Pairing(clawbus.home)

    pairing.approve(pairing.ask(said("42")).code, as_owner=True)

    config = load(clawbus.home).config
    assert (config.owners, judge(config, said("42"))) == ({"telegram:42"}, "allowed")


def test_a_code_lasts_an_hour_and_then_frees_its_place(tmp_path):
    now = datetime.now(UTC)
    pairing = Pairing(Home(tmp_path), lambda: now)
    first, *_, fourth = [pairing.ask(said(sender)) for sender in "1234"]
    assert fourth is None and pairing.ask(said("4", account="work"))
    assert (pairing.ask(said("1")), pairing.ask(said("1", id_="another"))) == (first, None)

    now += timedelta(hours=1)

    with pytest.raises(ClawbusError, match="lasts an hour"):
        pairing.approve(first.code, as_owner=False)
    assert pairing.ask(said("4"))
