"""Finds bindings that no message can ever fall under."""

import re

from clawbus.doctor.findings import Finding, warnings_or_ok
from clawbus_common.access.bindings import account_in, is_for_another_app
from clawbus_common.access.policy import rules_for
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import Account, Match, Peer
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.text.i18n import tr

CHANNELS = ("telegram", "xiaozhi", "http", "cli", "task")


def check_bindings(config: Config) -> list[Finding]:
    """Warns of each binding that is shadowed by an earlier one, or names a chat that is never served."""
    warnings, first = [], dict[object, int]()
    for index, binding in enumerate(config.bindings):
        earlier = first.setdefault(_meaning(config, binding.match), index)
        shadowed = earlier != index and tr(
            "bindings[{earlier}] has the same match, and comes first. Remove one.", earlier=earlier
        )
        if cause := _why_never(config, binding.match) or shadowed:
            warnings.append(
                tr(
                    "bindings[{index}], for {agent_id}, can never match: {cause}",
                    index=index,
                    agent_id=binding.agent_id,
                    cause=cause,
                )
            )
    return warnings_or_ok(
        "bindings", warnings, tr("Every binding can match.") if first else tr("There are none.")
    )


def _meaning(config: Config, match: Match) -> object:
    peer = match.peer and (match.peer.kind in ("direct", "dm"), match.peer.id)
    keywords = frozenset(word.lower() for word in match.keywords)
    return match.channel.lower(), account_in(config, match), peer, keywords, is_for_another_app(match)


def _why_never(config: Config, match: Match) -> str | None:
    channel, account, bots = match.channel.lower(), account_in(config, match), config.channels.telegram.bots
    if channel not in ("*", *CHANNELS):
        return tr(
            "there is no channel {channel!r}. The channels are: {channels}.",
            channel=match.channel,
            channels=", ".join(CHANNELS),
        )
    if is_for_another_app(match):
        return tr("no channel here has guildId, teamId or roles. Remove them.")
    if channel != "telegram":
        return None
    if not bots:
        return tr("no Telegram bot is enabled. Add one with `clawbus channels add telegram`.")
    if account != "*" and account not in bots:
        return tr(
            "there is no enabled account {account!r}. The accounts are: {bots}.",
            account=account,
            bots=", ".join(bots),
        )
    if not match.peer:
        return None
    causes = [
        _why_not_peer(config, name, bot, match.peer) for name, bot in bots.items() if account in ("*", name)
    ]
    return causes[0] if all(causes) else None


def _why_not_peer(config: Config, account: str, bot: Account, peer: Peer) -> str | None:
    if peer.kind in ("direct", "dm"):
        if not re.fullmatch(r"\*|[0-9]+", peer.id):
            return tr(
                "{peer_id!r} is not a person's Telegram id, which is a positive number.", peer_id=peer.id
            )
        if bot.dm_policy == "disabled":
            return tr('the dmPolicy of {account} is "disabled".', account=account)
        is_listed = not {"*", peer.id}.isdisjoint(bot.allow_from + bot.dm_allow_from)
        is_owner = f"telegram:{peer.id}" in config.owners and not bot.allow_from
        if bot.dm_policy == "allowlist" and peer.id != "*" and not (is_listed or is_owner):
            return tr(
                "{account} does not answer {peer_id}. Add that id to its allowFrom.",
                account=account,
                peer_id=peer.id,
            )
        return None
    if not (found := re.fullmatch(r"(\*|-[0-9]+)(?::topic:([0-9]+))?", peer.id)):
        return tr("{peer_id!r} is not a group's Telegram id, which is a negative number.", peer_id=peer.id)
    if peer.id == "*":
        return (
            None
            if bot.groups or bot.group_policy == "open"
            else tr("{account} serves no group. List some in its `groups`.", account=account)
        )
    address = telegram_address(account, found[1], found[2])
    rules = rules_for(config, address)
    is_named = not bot.groups.keys().isdisjoint(("*", *config.channels.ids_of(address)))
    if not (is_named or (rules.group_policy == "open" and not bot.groups)):
        return tr(
            "{account} does not serve {group}. Add it to that account's `groups`.",
            account=account,
            group=found[1],
        )
    is_closed = rules.group_policy == "disabled" or not rules.enabled
    has_own_topics = not found[2] and any(group.topics for group in bot.groups.values())
    return (
        tr("{peer_id} is disabled for {account}.", peer_id=peer.id, account=account)
        if is_closed and not has_own_topics
        else None
    )
