"""Finds the binding, and so the agent, that a message falls under."""

import re

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import Binding, Match
from clawbus_common.events.channel import MessageReceived
from clawbus_common.text.slash_commands import command_in

EXACT_PEER, PARENT_PEER, ANY_PEER, ACCOUNT, ANY_ACCOUNT = range(5)


def best_binding(config: Config, message: MessageReceived) -> Binding | None:
    """Returns the most specific binding that matches a message; among equals, the first in the file."""
    ranked = [
        # A keyword is about this one message, which is more specific than any chat.
        (not binding.match.keywords, tier, index)
        for index, binding in enumerate(config.bindings)
        if (tier := _tier(config, binding.match, message)) is not None
        and _has_keyword(binding.match, message)
    ]
    return config.bindings[min(ranked)[-1]] if ranked else None


def agent_for_caller(config: Config, message: MessageReceived, binding: Binding | None) -> str:
    """Returns the agent that a message names, or else its binding's, or else the default one."""
    return message.agent_id or (binding.agent_id if binding else config.agents.default.id)


def account_in(config: Config, match: Match) -> str:
    """The account that a binding means, or `*` for any."""
    is_telegram = match.channel.lower() == "telegram"
    return match.account_id or (config.channels.telegram.default_bot if is_telegram else "*")


def is_for_another_app(match: Match) -> bool:
    """Whether a binding asks for something of Discord's or Slack's, and so never matches."""
    return bool(match.guild_id or match.team_id or match.roles)


def _has_keyword(match: Match, message: MessageReceived) -> bool:
    """Whether a message has one of a binding's keywords, if it has any.

    An English keyword is a whole word. Chinese has no spaces, so there it may stand anywhere.
    """
    if not match.keywords:
        return True
    pattern = "|".join(
        (r"(?<![a-z0-9])" if word[0].isascii() else "")
        + re.escape(word)
        + (r"(?![a-z0-9])" if word[-1].isascii() else "")
        for word in match.keywords
    )
    return not command_in(message.text) and bool(re.search(pattern, message.text, re.IGNORECASE))


def peer_id(message: MessageReceived, chat: str) -> str:
    """Returns the id by which a binding names a message's person, group or topic.

    `chat` is one of the ids that the message's chat has had.
    """
    thread = message.address.thread
    if message.chat_kind == "direct":
        return message.sender.id
    return f"{chat}:topic:{thread}" if thread else chat


def _tier(config: Config, match: Match, message: MessageReceived) -> int | None:
    """Returns how specifically a binding matches a message, the lowest being the best, or `None` if it does not."""
    address, account = message.address, account_in(config, match)
    if match.channel.lower() not in ("*", address.channel):
        return None
    if account not in ("*", address.account) or is_for_another_app(match):
        return None
    if match.peer is None:
        return ANY_ACCOUNT if account == "*" else ACCOUNT
    if (match.peer.kind in ("direct", "dm")) != (message.chat_kind == "direct"):
        return None
    chats = config.channels.ids_of(address)
    tiers = dict.fromkeys(chats, PARENT_PEER) | {peer_id(message, chat): EXACT_PEER for chat in chats}
    return ANY_PEER if match.peer.id == "*" else tiers.get(match.peer.id)
