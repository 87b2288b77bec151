"""Tells whoever waits for an answer from a forgotten session that none will come."""

from collections import defaultdict

from clawbus_common.access import session_keys
from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import AGENT_CHANNEL, ReplyReady
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.session import MessageAccepted, Report
from clawbus_memory.forgetting.erasing import ORIGIN
from clawbus_memory.forgetting.traces import Copies

NOTICE = "This conversation was erased before it had an answer."


async def tell_those_waiting(log: Log, copies: Copies, since: int) -> None:
    chats = defaultdict[Address, list[str]](list)
    for message, origin in copies.waiting():
        if message.reply_to.channel == AGENT_CHANNEL:
            await _report_failure(log, message, origin)
        else:
            chats[message.reply_to].append(message.id)
    for to, ids in chats.items():
        notice = ReplyReady(
            id=f"forgotten:{ids[-1]}", to=to, in_reply_to=tuple(ids), text=NOTICE, failure="stopped"
        )
        await log.send_reply(notice, ORIGIN, since=since)


async def _report_failure(log: Log, task: MessageAccepted, origin: Origin) -> None:
    """A session ignores the report of work that it no longer waits for."""
    work, caller = task.reply_to.account, task.reply_to.chat
    last = await log.last(subjects.session(caller))
    if last is None or isinstance(last.event, SessionForgotten):
        return
    report = MessageAccepted(
        id=f"report:{work}",
        session_key=caller,
        agent_id=session_keys.split(caller)[0] or "",
        reply_to=Address(channel=AGENT_CHANNEL, account=work, chat=task.session_key),
        sender=Sender(id=task.agent_id),
        heading=f"Failure of work {work}",
        text=NOTICE,
        report=Report(work=work, failed=True),
    )
    await log.append(last.subject, report, origin)
