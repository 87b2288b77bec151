"""Gives a message its agent, its session and its audience."""

import re
from dataclasses import dataclass, replace

from clawbus_common.access import own_groups, policy
from clawbus_common.access.bindings import agent_for_caller, best_binding
from clawbus_common.access.session_keys import key_for, split
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import Binding, DmScope
from clawbus_common.events.base import OWNER, Address, Audience
from clawbus_common.events.channel import MessageReceived
from clawbus_common.text.slash_commands import command_in

AGENT_MENTION = re.compile(r"\s*@([a-zA-Z0-9_-]+)[\s:：,，]*")
OWNER_CHANNELS = ("http", "cli", "task", "xiaozhi")
"""Channels that check a credential of the owner's. Their sender is `owner`, or whom the config ties it to."""


@dataclass(frozen=True)
class Route:
    """Where a message goes: its agent, its session, and who may see that session."""

    agent_id: str
    session_key: str
    audience: Audience
    from_owner: bool
    pipeline: str | None = None
    text: str | None = None
    """The message without the `@agent` that it began with."""


@dataclass(frozen=True)
class Refusal:
    """Why a message goes to no session."""

    reason: str
    """For the owner, in the service's log."""
    notice: str | None = None
    """For the sender."""
    session_key: str | None = None
    """The session that it was meant for, with which `forget` erases it."""


def route(config: Config, message: MessageReceived, *, suspended: bool = False) -> Route | Refusal:
    """Routes a message by the access rules, the bindings and a leading `@agent`.

    `suspended` says that it is from a group whose mark as the owner's own is suspended.
    """
    binding = best_binding(config, message)
    is_owner_channel = message.address.channel in OWNER_CHANNELS
    to = (
        _route_owner_channel(config, message, binding)
        if is_owner_channel
        else _route_telegram(config, message, binding, suspended)
    )
    if isinstance(to, Refusal):
        return to
    if binding and binding.agent_id == to.agent_id and not command_in(message.text):
        to = replace(to, pipeline=binding.pipeline)
    # Others reach only the agents that the owner has bound to them.
    called = AGENT_MENTION.match(message.text)
    agent = called and to.from_owner and config.agents.find(called[1])
    if called and agent:
        key = key_for(agent.id, split(to.session_key)[1])
        return Route(
            agent.id, key, to.audience, to.from_owner, text=message.text[called.end() :] or message.text
        )
    return to


def _route_owner_channel(
    config: Config, message: MessageReceived, binding: Binding | None
) -> Route | Refusal:
    agent_id = agent_for_caller(config, message, binding)
    if not config.agents.find(agent_id):
        return Refusal(config.agents.unknown(agent_id), config.agents.unknown(agent_id))
    audience = config.audience_of(message.sender.id)
    key = key_for(agent_id, split(message.session_key or "main")[1])
    return Route(agent_id, key, audience, from_owner=audience == OWNER)


def _route_telegram(
    config: Config, message: MessageReceived, binding: Binding | None, suspended: bool
) -> Route | Refusal:
    # The channel has asked too, but the config may have changed since.
    if policy.judge(config, message, suspended=suspended) != "allowed":
        to = message.address
        return Refusal(f"{to.channel}:{message.sender.id} in chat {to.chat} may not speak to {to.account!r}.")
    return route_admitted(config, message, binding, suspended=suspended)


def route_admitted(
    config: Config, message: MessageReceived, binding: Binding | None, *, suspended: bool = False
) -> Route:
    """Routes a bot's message without asking whether its sender may speak."""
    address = message.address
    person = f"{address.channel}:{message.sender.id}"
    agent_id = binding.agent_id if binding else config.agents.default.id
    if message.chat_kind == "group":
        agent_id = policy.agent_in_group(config, message)
        # A session apart, so that the owner's conversation goes on where it was once the mark is resumed.
        key = key_for(
            agent_id, own_groups.group_session(config, address) + (":suspended" if suspended else "")
        )
        readers = group_audience(config, address, suspended=suspended)
        return Route(agent_id, key, readers, from_owner=person in config.owners)

    linked, audience = config.linked_name(person), config.audience_of(person)
    scope = (binding and binding.session.dm_scope) or config.session.dm_scope
    rest = _direct_session(scope, message, (linked or message.sender.id).lower(), audience)
    return Route(agent_id, key_for(agent_id, rest), audience, from_owner=audience == OWNER)


def group_audience(config: Config, group: Address, *, suspended: bool = False) -> Audience:
    """Returns a group's audience, which is the owner if the group is their own."""
    if own_groups.is_marked(config, group) and not suspended:
        return OWNER
    return Audience(kind="group", id=own_groups.name_of(config, group))


def _direct_session(scope: DmScope, message: MessageReceived, peer: str, audience: Audience) -> str:
    """Returns a private chat's session key, without its agent, as `dmScope` says."""
    address = message.address
    match scope:
        # The main session is the owner's: anyone else in it would read the owner's conversation.
        case "main" if audience == OWNER:
            return "main"
        case "per-peer":
            return f"direct:{peer}"
        case "per-account-channel-peer":
            return f"{address.channel}:{address.account}:direct:{peer}"
        case _:
            return f"{address.channel}:direct:{peer}"
