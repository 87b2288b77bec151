"""Tells whoever waits for an answer from a forgotten session that none will come."""

from collections import defaultdict

from clawbus_common.access import session_keys
from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import AGENT_CHANNEL, ReplyReady
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.messages import MessageAccepted, WorkReport
from clawbus_common.text.i18n import tr, translatable
from clawbus_memory.forgetting.erasing import ORIGIN
from clawbus_memory.forgetting.inventory import CopyFinder

NOTICE = translatable("This conversation was erased before it had an answer.")


async def notify_waiting(log: Log, copies: CopyFinder, since: int) -> None:
    """Sends a notice to each chat, and a failure to each agent, that has a message with no answer."""
    chats = defaultdict[Address, list[str]](list)
    for message, origin in copies.waiting():
        if message.reply_to.channel == AGENT_CHANNEL:
            await _report_failure(log, message, origin)
        else:
            chats[message.reply_to].append(message.id)
    for to, ids in chats.items():
        notice = ReplyReady(
            id=f"forgotten:{ids[-1]}", to=to, in_reply_to=tuple(ids), text=tr(NOTICE), failure="stopped"
        )
        await log.send_reply(notice, ORIGIN, since=since)


async def _report_failure(log: Log, task: MessageAccepted, origin: Origin) -> None:
    """Tells the delegating session that its work failed. One that no longer waits ignores this."""
    work, caller = task.reply_to.account, task.reply_to.chat
    last = await log.last(subjects.session(caller))
    if last is None or isinstance(last.event, SessionForgotten):
        return
    report = WorkReport(
        id=f"report:{work}",
        session_key=caller,
        agent_id=session_keys.split(caller)[0] or "",
        reply_to=Address(channel=AGENT_CHANNEL, account=work, chat=task.session_key),
        sender=Sender(id=task.agent_id),
        heading=f"Failure of work {work}",
        text=NOTICE,
        work=work,
        failed=True,
    )
    await log.append(last.subject, report, origin)
