from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.access import group_messages
from clawbus_common.access.group_messages import Overheard
from clawbus_common.access.pairing import Pairing
from clawbus_common.access.policy import judge
from clawbus_common.config.loading import load
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Address, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.home.paths import Home

GROUP = "-100"


def said(sender, text="hi", *, chat=None, account="default", thread=None, id_="m", **fields):
    return MessageReceived(
        id=id_,
        address=Address(channel="telegram", account=account, chat=chat or sender, thread=thread),
        chat_kind="group" if chat else "direct",
        sender=Sender(id=sender),
        text=text,
        **fields,
    )


@pytest.mark.parametrize(
    ("telegram", "sections", "text", "verdict"),
    [
        ({}, {}, "claw?", "overheard"),
        ({}, {"messages": {"groupChat": {"mentionPatterns": [r"\bclaw\b"]}}}, "请Claw看看", "allowed"),
        ({"mentionPatterns": [r"\bclaw\b"]}, {}, "clawback", "overheard"),
        ({"mentionPatterns": [r"^小\w"]}, {}, "小爪在吗", "allowed"),
        ({"groups": {GROUP: {"topics": {"31": {"mentionPatterns": ["爪"]}}}}}, {}, "爪", "allowed"),
        ({"groups": {GROUP: {"topics": {"32": {"mentionPatterns": ["爪"]}}}}}, {}, "爪", "overheard"),
        ({}, {"agents": {"list": [{"id": "a", "groupChat": {"mentionPatterns": ["x"]}}]}}, "x", "allowed"),
        ({"requireMention": False}, {}, "anything", "allowed"),
        ({"requireMention": False}, {}, "/status@other_bot", "ignored"),
        ({"groups": {GROUP: {"topics": {"31": {"enabled": False}}}}}, {}, "anything", "ignored"),
    ],
)
def test_a_pattern_counts_as_a_mention(telegram, sections, text, verdict):
    bot = {"botToken": "1:a", "allowFrom": [42], "groups": {GROUP: {}}} | telegram
    config = Config.model_validate({"channels": {"telegram": bot}, **sections})
    assert judge(config, said("42", text, chat=GROUP, thread="31")) == verdict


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


@given(st.lists(st.tuples(st.text(min_size=1), st.integers(1, 3000)), max_size=20), st.integers(0, 15))
def test_what_is_overheard_is_the_latest_within_bounds_and_a_line_each(tmp_path_factory, texts, limit):
    notes = Overheard(Home(tmp_path_factory.mktemp("home")), said("1", chat=GROUP).address)
    for number, (text, times) in enumerate(texts):
        for _ in range(2):
            notes.add(said("1", text * times, id_=str(number)), limit)

    remarks = notes.before(datetime.now(UTC))

    assert [int(remark.id) for remark in remarks] == list(range(len(texts) - len(remarks), len(texts)))
    assert min(limit, len(texts), 12) <= len(remarks) <= limit
    assert sum(len(remark.text) for remark in remarks) <= group_messages.LONGEST_TOTAL
    assert all(len(remark.text.splitlines()) <= 1 for remark in remarks)
