"""Holds updates until they are stored, and finds those that make one message: an album, or a split paste.

What is held stays unconfirmed or is in the spool, so after a crash it comes again. Meanwhile polls go on and
see past it, so a chat that waits for a part or a download holds up no other.
"""

import time
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, Any

from clawbus_common.text.slash_commands import command_in
from clawbus_telegram.formatting.parts import units
from clawbus_telegram.inbound.migrations import old_and_new_id

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import Message, Update

# Nothing marks the last part, so it is the one that no other has followed for this long.
QUIET_SECONDS = 1.5
LARGEST_ALBUM = 10
LARGEST_BATCH = 100
# Telegram's apps cut a paste at 4096 UTF-16 units, or at a break before that.
LONGEST_TEXT = 4096
SHORTEST_FIRST_PART = 3000
PASTE_SECONDS = 3
LONGEST_COMMAND = 200


@dataclass(eq=False)
class PendingUpdate:
    """An update whose message is not stored yet. It may be one part of an album or a paste."""

    update_id: int
    message: "Message"
    json: dict[str, Any]
    is_spooled: bool = False
    arrived: float = field(default_factory=time.monotonic)

    @property
    def sent(self) -> datetime:
        """When the message was written or last edited, by Telegram's clock."""
        edited = self.message.edit_date
        return datetime.fromtimestamp(edited, UTC) if edited else self.message.date


class UpdateBuffer:
    """The updates that Telegram has given one bot, until they are stored and may be confirmed."""

    def __init__(self, spooled: Iterable["Update"] = ()) -> None:
        self._waiting = {
            update.id: PendingUpdate(update.id, update.message, update.json, is_spooled=True)
            for update in spooled
            if update.message
        }
        """What is not stored yet."""
        self._unconfirmed: dict[int, None] = {}
        self._storing: set[int] = set()

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self._unconfirmed)

    def add(self, update: "Update") -> None:
        if update.message and update.id not in self._unconfirmed:
            self._waiting.setdefault(update.id, PendingUpdate(update.id, update.message, update.json))
        self._unconfirmed[update.id] = None

    def take(self, polled_at: float, batch: Sequence[int]) -> Iterator[list[list[PendingUpdate]]]:
        """Yields, for each chat that is not being stored, the messages that are whole. Call `stored` with them."""
        chats: dict[int, list[PendingUpdate]] = {}
        # After a crash, a repeat can be older than what was spooled.
        for _, part in sorted(self._waiting.items()):
            chats.setdefault(part.message.chat.id, []).append(part)
        # A group that has become a supergroup is one conversation, so its old chat goes first.
        moves = (old_and_new_id(part.message) for part in self._waiting.values())
        behind = {new for old, new in moves if old != new and old in chats}
        for chat, parts in chats.items():
            whole = []
            # No more than a session can tell for repeats, should a crash bring them again.
            for group in () if chat in self._storing or chat in behind else _grouped(parts)[:LARGEST_BATCH]:
                # A full batch may hide further parts, unless it starts with this message or after it.
                seen_all = len(batch) < LARGEST_BATCH or group[0].update_id not in batch[1:]
                if _may_go_on(group) and not (seen_all and polled_at >= group[-1].arrived + QUIET_SECONDS):
                    break
                whole.append(group)
            if whole:
                self._storing.add(chat)
                yield whole

    def stored(self, groups: Iterable[list[PendingUpdate]]) -> None:
        for group in groups:
            self._storing.discard(group[0].message.chat.id)
            for part in group:
                del self._waiting[part.update_id]

    def unspooled(self, chats: Container[int]) -> list[PendingUpdate]:
        """What waits in these chats with no copy but Telegram's."""
        return [p for p in self._waiting.values() if p.message.chat.id in chats and not p.is_spooled]

    def release(self) -> int | None:
        """Returns the offset that confirms all before the oldest update that is neither stored nor spooled."""
        needed = {part.update_id for part in self._waiting.values() if not part.is_spooled}
        done = list(takewhile(lambda update_id: update_id not in needed, self._unconfirmed))
        for update_id in done:
            del self._unconfirmed[update_id]
        return done[-1] + 1 if done else None


def whole_message(group: list[PendingUpdate]) -> "Message":
    """Joins the parts of an album or a paste into one message: the first part, with the words of all."""
    messages = [part.message for part in group]
    if len(messages) == 1:
        return messages[0]
    is_paste = bool(messages[0].text)
    gaps = [_gap(before, after) if is_paste else "\n" for before, after in pairwise(messages)]
    words, entities = "", []
    for gap, message in zip(["", *gaps], messages, strict=True):
        if more := message.text or message.caption:
            words += gap if words else ""
            for entity in message.entities or message.caption_entities or ():
                entities.append(entity.model_copy(update={"offset": entity.offset + units(words)}))
            words += more
    fields = ("text", "entities") if is_paste else ("caption", "caption_entities")
    return messages[0].model_copy(update=dict(zip(fields, (words, entities), strict=True)))


def _gap(before: "Message", after: "Message") -> str:
    """Returns what to put between two parts of a paste, since the break at which it was cut has been trimmed
    away.
    """
    start, end = before.text or "", after.text or ""
    return "" if units(start) >= LONGEST_TEXT - 1 or start[-1].isspace() or end[0].isspace() else "\n"


def _grouped(parts: list[PendingUpdate]) -> list[list[PendingUpdate]]:
    """Sorts one chat's updates into messages. In a group chat, other people's can stand between the parts of one."""
    groups: list[list[PendingUpdate]] = []
    latest: dict[object, list[PendingUpdate]] = {}
    for part in parts:
        message = part.message
        speaker = message.sender_chat or message.from_user
        who = speaker and speaker.id, message.is_topic_message and message.message_thread_id
        group = latest.get((who, message.media_group_id))
        if group and _may_go_on(group) and _continues(group[-1].message, message):
            group.append(part)
        else:
            groups.append(group := [part])
        latest[who, message.media_group_id] = group
    return groups


def _may_go_on(group: list[PendingUpdate]) -> bool:
    """Whether a further part may follow."""
    last = group[-1].message
    if last.edit_date or last.is_rich:
        return False
    if last.media_group_id:
        return len(group) < LARGEST_ALBUM
    return not last.forward_origin and units(last.text or "") >= SHORTEST_FIRST_PART


def _continues(last: "Message", message: "Message") -> bool:
    if message.edit_date or message.media_group_id:
        return not message.edit_date
    text = message.text or ""
    is_command = command_in(text) and len(text) <= LONGEST_COMMAND and "\n" not in text
    is_soon = (message.date - last.date).total_seconds() <= PASTE_SECONDS
    return bool(text) and is_soon and not (is_command or message.forward_origin or message.is_rich)
