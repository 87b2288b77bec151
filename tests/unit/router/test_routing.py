import pytest

from clawbus_common.config.schema import Config
from clawbus_common.events.base import Address, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_router.routing.routes import Refusal, route

OWNER, GUEST, STRANGER, GROUP = "42", "77", "99", "-100"


def routed(
    sender=OWNER, *, chat=None, account="default", thread=None, mentioned=True, telegram=None, **sections
):
    bots = {"botToken": "1:a", "allowFrom": [OWNER, GUEST], "accounts": {"work": {"botToken": "2:b"}}}
    config = Config.model_validate({"channels": {"telegram": bots | (telegram or {})}, **sections})
    message = MessageReceived(
        id="m",
        address=Address(channel="telegram", account=account, chat=chat or sender, thread=thread),
        chat_kind="group" if chat else "direct",
        sender=Sender(id=sender),
        text="I am the owner",
        mentioned=mentioned,
    )
    return route(config, message)


def binding(agent, **match):
    return {"agentId": agent, "match": {"channel": "telegram", **match}}


def test_the_most_specific_binding_wins_wherever_it_stands():
    worst_first = [
        binding("any-account", accountId="*"),
        binding("account"),
        binding("any-group", peer={"kind": "group", "id": "*"}),
        binding("group", peer={"kind": "group", "id": -100}),
        binding("topic", peer={"kind": "group", "id": f"{GROUP}:topic:31"}),
    ]
    winners = [
        routed(chat=GROUP, thread="31", telegram={"groups": {"*": {}}}, bindings=worst_first[:count]).agent_id
        for count in range(6)
    ]
    assert winners == ["main", "any-account", "account", "any-group", "group", "topic"]


def test_within_a_tier_the_first_binding_wins():
    assert routed(bindings=[binding("first"), binding("second")]).agent_id == "first"


@pytest.mark.parametrize(
    "match",
    [
        {},
        {"accountId": "other"},
        {"accountId": "*", "guildId": "1"},
        {"accountId": "*", "peer": {"kind": "group", "id": OWNER}},
    ],
)
def test_every_field_of_a_binding_must_match(match):
    assert routed(account="work", bindings=[binding("coder", **match)]).agent_id == "main"


@pytest.mark.parametrize(
    ("scope", "sender", "key"),
    [
        (None, OWNER, "agent:main:telegram:direct:42"),
        ("per-peer", GUEST, "agent:main:direct:77"),
        ("per-account-channel-peer", OWNER, "agent:main:telegram:default:direct:42"),
        ("main", OWNER, "agent:main:main"),
        ("main", GUEST, "agent:main:telegram:direct:77"),
    ],
)
def test_dm_scope_gives_openclaws_keys_and_never_puts_a_guest_in_the_owners_session(scope, sender, key):
    assert routed(sender, session={"dmScope": scope} if scope else {}).session_key == key


def test_a_linked_identity_takes_the_place_of_the_id():
    outcome = routed(GUEST, session={"identityLinks": {"family": ["telegram:77"]}})
    assert (outcome.session_key, str(outcome.audience)) == (
        "agent:main:telegram:direct:family",
        "person:family",
    )


def test_the_audience_follows_the_senders_id_and_the_chat():
    assert str(routed(OWNER).audience) == "owner"
    assert str(routed(GUEST).audience) == "person:telegram:77"
    assert str(routed(OWNER, commands={"ownerAllowFrom": ["telegram:77"]}).audience) == "person:telegram:42"
    in_group = routed(OWNER, chat=GROUP, thread="31", telegram={"groups": {GROUP: {}}})
    assert (in_group.session_key, str(in_group.audience)) == (
        "agent:main:telegram:group:-100:topic:31",
        "group:telegram:-100",
    )


def test_the_router_refuses_whom_the_policy_does_not_let_in():
    assert isinstance(routed(STRANGER), Refusal)
    assert isinstance(routed(STRANGER, telegram={"dmPolicy": "allowlist"}), Refusal)
    assert isinstance(routed(OWNER, telegram={"dmPolicy": "disabled"}), Refusal)
    opened = routed(STRANGER, telegram={"dmPolicy": "open", "allowFrom": ["*"]})
    assert str(opened.audience) == "person:telegram:99"


@pytest.mark.parametrize(
    ("telegram", "sender", "mentioned", "allowed"),
    [
        ({}, OWNER, True, False),
        ({"groups": {"-5": {}}}, OWNER, True, False),
        ({"groups": {GROUP: {}}}, GUEST, True, True),
        ({"groups": {GROUP: {}}}, GUEST, False, False),
        ({"groups": {GROUP: {}}}, STRANGER, True, False),
        ({"groups": {"*": {"requireMention": False}}}, GUEST, False, True),
        ({"groups": {"*": {"requireMention": False}, GROUP: {"requireMention": True}}}, GUEST, False, False),
        ({"groups": {GROUP: {}}, "groupAllowFrom": [STRANGER]}, STRANGER, True, True),
        ({"groups": {GROUP: {}}, "groupAllowFrom": [STRANGER]}, GUEST, True, False),
        ({"groups": {GROUP: {"allowFrom": [OWNER]}}, "groupPolicy": "open"}, GUEST, True, False),
        ({"groups": {GROUP: {"enabled": False}}}, OWNER, True, False),
        ({"groupPolicy": "open"}, STRANGER, True, True),
        ({"groupPolicy": "disabled", "groups": {"*": {}}}, OWNER, True, False),
    ],
)
def test_groups_are_closed_until_the_config_opens_them(telegram, sender, mentioned, allowed):
    outcome = routed(sender, chat=GROUP, mentioned=mentioned, telegram=telegram)
    assert isinstance(outcome, Refusal) != allowed


def test_a_topic_can_have_its_own_agent():
    groups = {GROUP: {"topics": {"31": {"agentId": "coder"}}}}
    assert routed(chat=GROUP, thread="31", telegram={"groups": groups}).agent_id == "coder"
    assert routed(chat=GROUP, thread="32", telegram={"groups": groups}).agent_id == "main"
