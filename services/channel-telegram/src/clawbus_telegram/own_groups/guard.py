"""Watches who is in the owner's own groups, and suspends a mark when someone else can read its group.

A notice of a join may never come: Telegram drops updates after a day, and leaves the notice out in some groups. So
the members are also counted, now and then and before anything private is sent.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import datetime
from uuid import uuid4

from cachetools import LRUCache

from clawbus_common.access import own_groups
from clawbus_common.access.own_groups import Mark, Membership, Suspension
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.bus.progress import Progress
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import ReplyReady
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr, translatable, trn
from clawbus_telegram import CHANNEL
from clawbus_telegram.api.failures import CallFailed, Moved, Refused
from clawbus_telegram.moved_groups import record_move

logger = logging.getLogger(__name__)

CountMembers = Callable[[Address, Collection[str]], Awaitable[Membership]]

COUNT_SECONDS = 60
CONFIG_CHECK_SECONDS = 0.5
SUSPENDED: dict[Suspension, str] = {
    "joined": translatable(
        "Someone joined the group {chat}, so its mark as the owner's own is suspended, and nothing private "
        "goes there. To resume, the owner sends `/group own` in it."
    ),
    "public": translatable(
        "The group {chat} is public or linked to a channel, so its mark as the owner's own is suspended, and "
        "nothing private goes there. To resume, the owner makes it private and sends `/group own` in it."
    ),
}


def insiders(config: Config) -> set[str]:
    """Returns the Telegram ids of the owner and of this home's bots. A token begins with its bot's id."""
    telegram = config.channels.telegram
    bots = (
        (account.bot_token or "").partition(":")[0] for account in (telegram, *telegram.accounts.values())
    )
    people = (owner.removeprefix(f"{CHANNEL}:") for owner in config.owners)
    return {id_ for id_ in (*bots, *people) if id_.isdecimal()}


class GroupGuard:
    """Keeps the state of the marks, for all of a process's bots."""

    def __init__(self, service: Service, count_members: CountMembers) -> None:
        self._service = service
        self._count_members = count_members
        self._alerts = Alerts(service.config, service.log)
        self._file = own_groups.marks_file(service.config.home, CHANNEL)
        self._private_turns: LRUCache[tuple[Address, str], bool] = LRUCache(1000)

    async def watch(self) -> None:
        """Counts each marked group's members now and then, and at once when it is marked, until it is cancelled."""
        counted, due = None, 0.0
        while True:
            if (groups := _marked_groups(self._service.config.current)) != counted or time.monotonic() > due:
                counted, due = groups, time.monotonic() + COUNT_SECONDS
                with suppress(OSError):
                    await self.drop_unmarked()
                for through_each_bot in groups:
                    await self._count_through_any(through_each_bot)
            await asyncio.sleep(CONFIG_CHECK_SECONDS)

    async def is_owners(self, group: Address) -> bool:
        """Whether a group is the owner's own at this moment. Raises `CallFailed` if Telegram does not tell."""
        config = self._service.config
        if not own_groups.is_marked(config.current, group):
            return False
        if (before := self._mark(group)).suspended:
            # A crash may have come between the suspension and its alert.
            await self._alert(group, before.suspended)
            return False
        now = await self.membership(group)
        # A count that began before the owner confirmed the mark may be of those who were in the group then.
        mark = await self._change(
            group, lambda mark: mark.after_count(now) if mark.since == before.since else mark
        )
        if mark.others and before.others is None and not (mark.suspended or mark.since):
            await self._warn_of_others(group, mark.others)
        return not mark.suspended and own_groups.is_marked(config.current, group)

    def note_turn(self, progress: Progress) -> None:
        """Notes a turn that shows progress. The owner's stays private, whenever its group's mark was removed."""
        to = progress.to
        if to.group and (progress.private or own_groups.is_marked(self._service.config.current, to)):
            self._private_turns[to, progress.cause] = True

    async def may_show_progress(self, to: Address, cause: str) -> bool:
        """Whether a turn's preview or status may be shown now."""
        if (to, cause) in self._private_turns:
            with suppress(CallFailed):
                return await self.is_owners(to)
            return False
        return True

    async def membership(self, group: Address) -> Membership:
        """Asks Telegram who can read a group, wherever it has moved. Raises `CallFailed`."""
        config = self._service.config.current
        group = config.channels.current_address(group)
        try:
            return await self._count_members(group, insiders(config))
        except Moved as move:
            await record_move(self._service, group, move.new_chat)
            return await self._count_members(
                group.model_copy(update={"chat": move.new_chat}), insiders(config)
            )

    async def joined(self, group: Address, people: Collection[str], at: datetime) -> None:
        """Takes Telegram's notice that people have joined a group."""
        config = self._service.config.current
        if own_groups.is_marked(config, group) and set(people) - insiders(config):
            await self._change(group, lambda mark: mark.after_join(at))

    async def confirm(self, group: Address, members: Membership, at: datetime) -> None:
        """Starts or resumes a group's mark, with the members that it has now."""
        fresh = Mark(group=self._mark(group).group, others=members.others, since=at)
        await asyncio.to_thread(self._save, fresh.group, lambda _: fresh)
        self._end_alerts(fresh.group)

    async def drop_unmarked(self) -> None:
        """Forgets the groups whose mark has left the config, so that marking one again starts afresh."""

        def drop() -> None:
            with self._file.changing() as marks:
                config = self._service.config.current
                for mark in list(marks):
                    group = telegram_address("", mark.group.partition(":")[2])
                    if not own_groups.is_marked(config, group):
                        marks.remove(mark)
                        self._end_alerts(mark.group)

        if self._file.path.exists():
            await asyncio.to_thread(drop)

    async def warn_of_anonymous(self, group: Address) -> None:
        """Tells the owner, once, why a message in the group's own name gets no answer."""
        text = tr(
            "A message in your group {chat} was not answered, because an anonymous admin wrote it. If that was "
            'you, switch off "Remain anonymous" in your admin rights there.',
            chat=group.chat,
        )
        await self._alerts.tell(f"own-group-anonymous:{self._mark(group).group}", text, listed=False)

    async def _count_through_any(self, addresses: list[Address]) -> None:
        for group in addresses:
            try:
                await self.is_owners(group)
                return
            except Refused:
                continue  # That bot is not in the group.
            except (CallFailed, *BUS_ERRORS) as failure:
                logger.debug("Cannot count the members of the group %s. %s", group.chat, failure)

    def _mark(self, group: Address) -> Mark:
        name = own_groups.name_of(self._service.config.current, group)
        return next((mark for mark in self._file.read() if mark.group == name), Mark(group=name))

    async def _change(self, group: Address, change: Callable[[Mark], Mark]) -> Mark:
        """Applies a change to a group's mark, and announces a suspension that it brings."""
        before = self._mark(group)
        if (after := change(before)) != before:
            try:
                before, after = await asyncio.to_thread(self._save, before.group, change)
            except OSError as error:
                # The next count comes to the same verdict.
                logger.warning("Cannot save the state of the group %s: %s.", group.chat, error.strerror)
                before = after
        if after.suspended:
            await self._alert(group, after.suspended)
            if not before.suspended:
                # In the group too, since a bot cannot write to an owner who has never opened its chat.
                text = tr(SUSPENDED[after.suspended], chat=group.chat)
                notice = ReplyReady(id=f"suspended:{uuid4().hex}", to=group, in_reply_to=(), text=text)
                log = self._service.log
                await log.send_reply(notice, Origin(cause=notice.id), since=await log.head())
        return after

    def _save(self, name: str, change: Callable[[Mark], Mark]) -> tuple[Mark, Mark]:
        with self._file.changing() as marks:
            before = next((mark for mark in marks if mark.group == name), Mark(group=name))
            marks[:] = [*(mark for mark in marks if mark.group != name), after := change(before)]
        return before, after

    async def _alert(self, group: Address, why: Suspension) -> None:
        await self._alerts.tell(f"own-group:{self._mark(group).group}", tr(SUSPENDED[why], chat=group.chat))

    async def _warn_of_others(self, group: Address, others: int) -> None:
        text = trn(
            "The config marks the group {chat} as your own, and it has {count} member besides you and your bots, "
            "who can read your answers there. If that is wrong, send `/group off` in it.",
            "The config marks the group {chat} as your own, and it has {count} members besides you and your bots, "
            "who can read your answers there. If that is wrong, send `/group off` in it.",
            others,
            chat=group.chat,
        )
        await self._alerts.tell(f"own-group-others:{self._mark(group).group}", text, listed=False)

    def _end_alerts(self, name: str) -> None:
        for kind in ("own-group", "own-group-others", "own-group-anonymous"):
            self._alerts.end(f"{kind}:{name}")


def _marked_groups(config: Config) -> list[list[Address]]:
    """Returns each marked group's address at every bot, since any of them may be the one that is in it."""
    lists = config.channels.group_lists(CHANNEL).values()
    chats = {chat for groups in lists for chat, group in groups.items() if group.audience == "owner"}
    return [[telegram_address(bot, chat) for bot in config.channels.telegram.bots] for chat in sorted(chats)]
