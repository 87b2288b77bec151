"""Says under which key, and for which audience, an imported conversation goes on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from clawbus.openclaw_import.transcripts.stores import StoredSession
from clawbus_common.access import own_groups
from clawbus_common.access.bindings import best_binding
from clawbus_common.access.session_keys import key_for, split
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events.base import OWNER, Address, Audience, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.events.session import Json
from clawbus_router.public import route_admitted

GROUP = re.compile(r"(?P<channel>[^:]+):(?:[^:]+:)?(?:group|channel):(?P<chat>.+?)(?::(?:topic|thread):.+)?")
DIRECT = re.compile(r"(?:(?P<channel>[^:]+):(?:[^:]+:)?)?(?:direct|dm|slash):(?P<peer>.+?)(?::thread:.+)?")
OWNERS_OWN = ("openresponses", "openai", "cron:", "hook:")
TELEGRAM_ID = re.compile(r"\d{1,16}")
GROUP_LABEL = re.compile(r"(?:id|^group):(-\d+)(?: topic:(\d+))?$")
WEB_PAGE = "openclaw-control-ui"
"""The sender of what the owner typed into OpenClaw's own page."""
NOBODY = Audience(kind="person", id="openclaw:unknown")
"""For a conversation that may be anyone's. No turn can search it."""


@dataclass(frozen=True)
class Destination:
    """The session that imported messages go to, and who may see them."""

    key: str
    audience: Audience
    parent: str | None = None


def key_of(session: StoredSession) -> str:
    """Returns the key that an OpenClaw session has here."""
    rest = split(session.key)[1] if session.key else f"archive:{session.transcripts[0].id}"
    if DIRECT.fullmatch(rest) and not rest.startswith(OWNERS_OWN):
        rest = re.sub(r"(^|:)dm:", r"\1direct:", rest, count=1)
    # In a forum's General topic, Telegram names no thread.
    return key_for(session.agent_id, re.sub(r"^(telegram:group:-\d+):topic:1$", r"\1", rest))


def destination_of(
    config: Config, session: StoredSession, by_key: Mapping[str, StoredSession]
) -> Destination:
    """Returns a session's key and audience here.

    A sub-agent has the audience of the session that the work began in.
    """
    key, root, passed = key_of(session), session, set()
    while split(key_of(root))[1].startswith(("subagent:", "acp:")):
        passed.add(root.key)
        parent_key = str(root.entry.get("spawnedBy") or root.entry.get("parentSessionKey") or "")
        agent_id = split(parent_key)[0]
        if not agent_id or parent_key in passed:
            return Destination(key, NOBODY)
        root = by_key.get(parent_key) or StoredSession(agent_id, parent_key, {})
    parent = by_key.get(str(session.entry.get("spawnedBy"))) if passed else None
    return Destination(key, _audience(config, root), key_of(parent) if parent else None)


def _audience(config: Config, session: StoredSession) -> Audience:
    rest = split(key_of(session))[1]
    if rest.startswith(OWNERS_OWN):
        return OWNER
    if group := GROUP.fullmatch(rest):
        chat = Address(channel=group["channel"], chat=group["chat"], group=True)
        return (
            OWNER
            if own_groups.is_marked(config, chat)
            else Audience(kind="group", id=own_groups.name_of(config, chat))
        )
    if not (direct := DIRECT.fullmatch(rest)):
        return OWNER
    for name, ids in config.session.identity_links.items():
        if ids and name.lower() == direct["peer"].lower():
            return config.audience_of(ids[0])
    entry = session.entry
    noted = entry.get("lastChannel") or _within(entry, "delivery", "route", "channel")
    # The owner's look at a chat from the web page changes the channel that is noted.
    channel = direct["channel"] or (noted if noted and noted != "webchat" else "telegram")
    return config.audience_of(f"{channel}:{direct['peer']}")


def has_guests(config: Config, by_key: Mapping[str, StoredSession]) -> bool:
    """Whether anyone but the owner has a session, or may write to a bot."""
    return any(_audience(config, session) != OWNER for session in by_key.values()) or any(
        config.audience_of(f"telegram:{person}") != OWNER
        for bot in config.channels.telegram.bots.values()
        for person in (*bot.allow_from, *bot.dm_allow_from)
    )


def is_shared(session: StoredSession) -> bool:
    """Whether several people's direct messages may be in it."""
    return session.key is None or split(session.key)[1].partition(":")[0] == "main"


def sender_of(about: Json) -> Sender | None:
    """Returns the sender in OpenClaw's notes about a message, if they name one."""
    sender = about.get("senderId") or about.get("sender_id")
    return (
        Sender(id=str(sender), name=str(about.get("senderName") or about.get("name") or ""))
        if sender
        else None
    )


def chat_of(config: Config, session: StoredSession, about: Json) -> Destination | None:
    """Returns where the router would put a Telegram message of a shared session, or None if it stays in that
    session.
    """
    sender, chat, thread = sender_of(about), None, None
    if about.get("is_group_chat") or about.get("group_subject"):
        if not (label := GROUP_LABEL.search(str(about.get("conversation_label")))):
            return Destination(f"{key_of(session)}:group", NOBODY)
        chat, thread = label[1], label[2] or session.transcripts[0].topic
    elif not session.key and (about.get("senderIsOwner") or (sender and sender.id == WEB_PAGE)):
        return Destination(key_for(session.agent_id), OWNER)
    elif not (
        sender
        and config.owners
        and TELEGRAM_ID.fullmatch(sender.id)
        and _within(about, "transport", "channel") in (None, "telegram")
        and not about.get("senderIsOwner")
    ):
        return None
    sender = sender or Sender(id="")
    account = _within(about, "senderIdentity", "accountId") or config.bot_of(session.agent_id) or "default"
    message = MessageReceived(
        id="",
        address=telegram_address(account, chat or sender.id, None if thread == "1" else thread),
        chat_kind="group" if chat else "direct",
        sender=sender,
        text="",
    )
    route = route_admitted(config, message, best_binding(config, message))
    if route.audience == OWNER and session.key:
        return None
    return Destination(key_for(session.agent_id, split(route.session_key)[1]), route.audience)


def _within(value: object, *path: str) -> str | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None
