"""Who may speak through a bot. Channels ask before they store a message, and the router asks again."""

import re
from typing import Literal

from clawbus_common.access.bindings import best_binding
from clawbus_common.access.own_groups import is_marked
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import Account, Topic
from clawbus_common.events.base import Address
from clawbus_common.events.channel import MessageReceived

Verdict = Literal["allowed", "overheard", "stranger", "ignored"]
"""What is `overheard` in a group is context for its next turn. A `stranger` may pair. The `ignored` hear nothing."""

DEFAULT_HISTORY_LIMIT = 50
# A channel takes the bot's own name off a command, so one that still has a name is another bot's.
COMMAND_FOR_ANOTHER = re.compile(r"/\w+@\w+", re.ASCII)


def judge(config: Config, message: MessageReceived, *, suspended: bool = False) -> Verdict:
    """Applies a bot's access rules to a message. `suspended` says that its group's mark as the owner's is."""
    if not (bot := config.channels.account_of(message.address)):
        return "ignored"
    from_owner = f"{message.address.channel}:{message.sender.id}" in config.owners
    if message.chat_kind == "group":
        return _judge_in_group(config, message, from_owner, suspended)
    if bot.dm_policy == "disabled":
        return "ignored"
    if _listed(message, [*bot.allow_from, *bot.dm_allow_from]) or (from_owner and not bot.allow_from):
        return "allowed"
    return "stranger" if bot.dm_policy == "pairing" else "ignored"


def rules_for(config: Config, address: Address) -> Topic:
    """Returns the rules in a group: its topic's, over its own, over those for all groups, over the account's."""
    bot = config.channels.account_of(address) or Account()
    layers: list[object] = [config.messages.group_chat, bot]
    for group in filter(None, map(bot.groups.get, ("*", *config.channels.ids_of(address)))):
        layers += [group, group.topics.get("*"), group.topics.get(address.thread or "1")]
    rules = {
        name: value
        for layer in layers
        for name in Topic.model_fields
        # An account's `allowFrom` is only the last resort, after `groupAllowFrom`.
        if (value := getattr(layer, name, None)) is not None and not (layer is bot and name == "allow_from")
    }
    return Topic().model_copy(update={"history_limit": DEFAULT_HISTORY_LIMIT} | rules)


def agent_in_group(config: Config, message: MessageReceived) -> str:
    """Returns the agent that answers in a group: its topic's, or else its binding's, or else the default one."""
    binding = best_binding(config, message)
    bound = binding.agent_id if binding else config.agents.default.id
    return rules_for(config, message.address).agent_id or bound


def is_served(config: Config, group: Address) -> bool:
    """Whether a bot answers anyone in a group or topic."""
    bot, rules = config.channels.account_of(group) or Account(), rules_for(config, group)
    named = not bot.groups.keys().isdisjoint(("*", *config.channels.ids_of(group)))
    is_allowed = named or (rules.group_policy == "open" and not bot.groups)
    return is_allowed and rules.group_policy != "disabled" and bool(rules.enabled)


def speakers(config: Config, group: Address) -> list[str]:
    """Returns the ids of those who may speak in an ordinary group or topic, with `*` for anyone."""
    bot, rules = config.channels.account_of(group) or Account(), rules_for(config, group)
    if rules.allow_from is not None:
        return rules.allow_from
    if rules.group_policy == "open":
        return ["*"]
    owners = (owner.partition(":") for owner in config.owners)
    listed = bot.allow_from if bot.group_allow_from is None else bot.group_allow_from
    return listed or [id_ for channel, _, id_ in owners if channel == group.channel]


def _judge_in_group(config: Config, message: MessageReceived, from_owner: bool, suspended: bool) -> Verdict:
    group = message.address
    is_own = is_marked(config, group) and not suspended
    if not is_served(config, group) or (is_own and not from_owner):
        return "ignored"
    if COMMAND_FOR_ANOTHER.match(message.text) and not message.mentioned:
        return "ignored"
    may_speak = is_own or _listed(message, speakers(config, group))
    if may_speak and _is_addressed(config, rules_for(config, group), message):
        return "allowed"
    # The lines that wait in a marked group are for the owner's sessions alone.
    return "ignored" if suspended else "overheard"


def _is_addressed(config: Config, rules: Topic, message: MessageReceived) -> bool:
    if message.mentioned or rules.require_mention is False:
        return True
    agent = config.agents.find(agent_in_group(config, message))
    patterns = agent.group_chat.mention_patterns if agent else None
    if patterns is None:
        patterns = rules.mention_patterns or []
    return any(mentions(pattern, message.text) for pattern in patterns)


def mentions(pattern: str, text: str) -> bool:
    """Whether a text matches one of `mentionPatterns`."""
    # ASCII, as in OpenClaw's JavaScript: `\bclaw\b` is found in 请claw看看, which has no spaces.
    return any(re.search(pattern, text, re.IGNORECASE | flags) for flags in (re.ASCII, re.NOFLAG))


def _listed(message: MessageReceived, people: list[str]) -> bool:
    return "*" in people or message.sender.id in people
