"""`/group`: the owner marks a group as their own, resumes or removes the mark, or asks how it stands.

The channel answers it, since only the channel can count members. So it also works in a group that is not listed yet.
"""

import asyncio
from datetime import datetime

from cachetools import LRUCache

from clawbus_common.access import own_groups, policy
from clawbus_common.config.source import ConfigError
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr, trn
from clawbus_common.text.slash_commands import argument_of, command_in
from clawbus_telegram.api.failures import CallFailed
from clawbus_telegram.own_groups.guard import GroupGuard


class GroupCommand:
    """Answers the owner's `/group` in a group, for all of a process's bots."""

    def __init__(self, service: Service, guard: GroupGuard) -> None:
        self._service = service
        self._guard = guard
        self._taken_by: LRUCache[tuple[str, datetime, str], str] = LRUCache(100)
        """Each bot in a group gets a command that names none of them, and the first one answers."""

    async def take(self, message: MessageReceived, sent: datetime) -> bool:
        """Carries out a message if it is this command, and returns whether it was."""
        to, config = message.address, self._service.config.current
        from_owner = f"{to.channel}:{message.sender.id}" in config.owners
        if not (to.group and from_owner and command_in(message.text) == "group"):
            return False
        first = self._taken_by.setdefault((to.chat, sent, message.text), to.account)
        if message.mentioned or first == to.account:
            try:
                text = await self._carry_out(to, argument_of(message.text).lower().split(), sent)
            except (CallFailed, ConfigError, OSError) as error:
                text = tr("That did not work. {error}", error=error)
            reply = ReplyReady(id=f"group:{message.id}", to=to, in_reply_to=(message.id,), text=text)
            await self._service.log.send_reply(reply, Origin(cause=message.id), since=0)
        return True

    async def _carry_out(self, group: Address, words: list[str], sent: datetime) -> str:
        config = self._service.config
        match words:
            case ["own"] | ["own", "anyway"]:
                return await self._mark(group, sent, despite_others=len(words) > 1)
            case ["off"]:
                await asyncio.to_thread(own_groups.remove_mark, config.home, group)
                await self._guard.drop_unmarked()
                return tr(
                    "This is an ordinary group now, without your memory and commands. "
                    "Reminders and jobs that you set for it still come here."
                )
            case [] if not own_groups.is_marked(config.current, group):
                return tr("This is an ordinary group. To make it your own, send `/group own`.")
            case [] if await self._guard.is_owners(group):
                return tr("This group is your own. To make it an ordinary one, send `/group off`.")
            case []:
                return tr("This group's mark as your own is suspended. To resume it, send `/group own`.")
        return tr("Send `/group`, `/group own` or `/group off`.")

    async def _mark(self, group: Address, sent: datetime, *, despite_others: bool) -> str:
        config, members = self._service.config, await self._guard.membership(group)
        if members.is_public:
            return tr(
                "This group is public or linked to a channel, so it cannot be your own. Make it private first."
            )
        if members.others and not despite_others:
            return trn(
                "This group has {count} member besides you and your bots, who would read your private answers. "
                "Remove them and send `/group own` again, or send `/group own anyway`.",
                "This group has {count} members besides you and your bots, who would read your private answers. "
                "Remove them and send `/group own` again, or send `/group own anyway`.",
                members.others,
            )
        await asyncio.to_thread(own_groups.set_mark, config.home, group)
        await self._guard.confirm(group, members, sent)
        text = tr(
            "This group is your own now: each topic has your memory, commands and jobs, and nobody else is "
            "answered. If someone joins, that is suspended and you are told."
        )
        if not policy.is_served(config.current, group):
            return f"{text}\n\n" + tr("But the config switches this group off. See groupPolicy and enabled.")
        if policy.rules_for(config.current, group).require_mention is not False:
            key = ".".join(config.current.channels.groups_key(group))
            return f"{text}\n\n" + tr(
                "To be answered here without a mention, set `{key}.{chat}.requireMention` to false.",
                key=key,
                chat=group.chat,
            )
        return text
