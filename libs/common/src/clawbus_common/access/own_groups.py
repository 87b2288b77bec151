"""The owner's own groups: which are marked, when a mark is suspended, and what may not reach such a group.

The mark is in the config, and says that those in the group now may read whatever is the owner's. Who has come since
is known only to the group's channel, which keeps that in `state/own-groups/`. Calls that take a home block.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import TypeAdapter

from clawbus_common.access.session_keys import split
from clawbus_common.config.editing import editing
from clawbus_common.config.schema import Config
from clawbus_common.config.source import Key
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER, Address, Frozen, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.home.paths import Home
from clawbus_common.home.state_file import StateFile

Suspension = Literal["joined", "public"]


@dataclass(frozen=True)
class Membership:
    """Who can read a group, as far as its platform tells."""

    others: int | None
    """The members who are neither the owner nor one of this home's bots, or `None` if they cannot be counted."""
    is_public: bool = False
    """People can read it without joining."""


class Mark(Frozen):
    """The state of one group's mark."""

    group: str
    """As `name_of` gives it."""
    others: int | None = None
    """How many other members the owner has accepted. `None` until they have been counted."""
    since: datetime | None = None
    """When the owner last confirmed the mark in the group, by the platform's clock."""
    suspended: Suspension | None = None

    def after_count(self, now: Membership) -> "Mark":
        """Returns the mark once the group's members are known. The place of one who has left is not kept."""
        if self.suspended:
            return self
        if now.is_public:
            return self.model_copy(update={"suspended": "public"})
        if now.others is None:
            return self
        if self.others is not None and now.others > self.others:
            return self.model_copy(update={"suspended": "joined"})
        return self.model_copy(update={"others": now.others})

    def after_join(self, at: datetime) -> "Mark":
        """Returns the mark once someone else has joined. A late notice of a join that the owner knew is no news."""
        if self.suspended or (self.since and at < self.since):
            return self
        return self.model_copy(update={"suspended": "joined"})


MARKS = TypeAdapter(list[Mark])


def marks_file(home: Home, channel: str) -> StateFile[Mark]:
    """Returns the file with the marks of a channel's groups. Only that channel's service writes it."""
    return StateFile(home.root / "state" / "own-groups" / f"{subjects.token(channel)}.json", MARKS)


def name_of(config: Config, group: Address) -> str:
    """Returns a group's name, which is the same for each bot and topic, and when the group gets a new id."""
    return f"{group.channel}:{config.channels.first_address(group).chat}"


def group_session(config: Config, group: Address) -> str:
    """Returns the key of a group's or a topic's session, without its agent. It keeps the group's first id."""
    topic = f":topic:{group.thread}" if group.thread else ""
    return f"{group.channel}:group:{config.channels.first_address(group).chat}{topic}"


def is_marked(config: Config, chat: Address) -> bool:
    """Whether the config marks a group as the owner's. Its readers are the same for each bot, so one entry does."""
    return chat.group and bool(_marking_keys(config, chat))


def is_suspended(config: Config, home: Home, chat: Address) -> bool:
    """Whether a group is marked, and counts as an ordinary one until the owner resumes the mark."""
    return is_marked(config, chat) and any(
        mark.suspended
        for mark in marks_file(home, chat.channel).read()
        if mark.group == name_of(config, chat)
    )


def is_private(config: Config, reply: ReplyReady, origin: Origin) -> bool:
    """Whether a reply may reach its group only while that is the owner's own.

    The owner may have things sent to any ordinary group. There, only the answers and questions of turns that
    began before the mark was removed are private.
    """
    if not (reply.to.group and origin.audience == OWNER):
        return False
    is_groups_turn = not origin.trigger and split(reply.session_key or "")[1] == group_session(
        config, reply.to
    )
    return is_groups_turn or bool(reply.approval) or is_marked(config, reply.to)


def set_mark(home: Home, group: Address) -> None:
    """Marks a group in the config, under the `groups` that its bot goes by. Raises `ConfigError`."""
    with editing(home) as edit:
        channels = edit.loaded().config.channels
        key, bot = channels.groups_key(group), channels.account_of(group)
        listed, ids = bot.groups if bot else {}, channels.ids_of(group)
        # Such a bot serves every group only for as long as it lists none.
        if bot and bot.group_policy == "open" and not listed:
            edit.set((*key, "*"), {})
        edit.set((*key, next((chat for chat in ids if chat in listed), ids[-1]), "audience"), "owner")


def remove_mark(home: Home, group: Address) -> None:
    """Takes a group's mark out of the config, wherever it stands. Raises `ConfigError`."""
    with editing(home) as edit:
        for key in _marking_keys(edit.loaded().config, group):
            edit.remove(key)


def _marking_keys(config: Config, chat: Address) -> list[Key]:
    ids = config.channels.ids_of(chat)
    return [
        (*key, each, "audience")
        for key, groups in config.channels.group_lists(chat.channel).items()
        for each in ids
        if each in groups and groups[each].audience == "owner"
    ]
