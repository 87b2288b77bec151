"""Finds the session that waits for the owner's answer, which need not be the one in which they write it."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta

from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.approval_answers import code_and_rest, plain_verdict
from clawbus_common.events.base import OWNER, Address
from clawbus_common.events.channel import MessageReceived, ReplyReady
from clawbus_common.events.codec import Record
from clawbus_common.events.delivery import SendConfirmed, SendUnconfirmed
from clawbus_common.events.session import ToolFinished, TurnEnded
from clawbus_common.events.steering import ApprovalFiled, ApprovalNeeded, CommandAnswered, ReplyRequested
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import argument_of, command_in
from clawbus_router.routing.routes import OWNER_CHANNELS, Refusal, Route

MOST_REQUESTS_SEARCHED = 50
"""How many of the latest requests an `/approve` without a code can answer."""
MOST_SEARCHED_IN_A_SESSION = 8
CONFIRMATION_DELAY = timedelta(seconds=0.25)

Filing = tuple[Record, ApprovalFiled]


@dataclass(frozen=True)
class PendingApproval:
    """A request for approval that the owner has been asked and has not answered."""

    code: str
    filed: ApprovalFiled
    question: ReplyReady
    seq: int


async def route_verdict(log: Log, record: Record, message: MessageReceived, to: Route) -> Route | Refusal:
    """Sends the owner's `/approve`, or their plain yes or no, to the request that it answers."""
    text = to.text or message.text
    if not to.from_owner or message.cancels:
        return to
    if command_in(text) == "approve":
        return await _route_command(log, record, to, argument_of(text))
    if not message.attachments and (verdict := plain_verdict(text)):
        request = await _just_asked(log, record, message, to)
        return _route_to(request.filed, f"/approve {request.code} {verdict}") if request else to
    return to


async def _route_command(log: Log, record: Record, to: Route, argument: str) -> Route | Refusal:
    """Routes `/approve` by its code, or else to the only request that waits."""
    code, verdict = code_and_rest(argument)
    if code:
        stored = await log.last(subjects.approval(code))
        if not (stored and isinstance(filed := stored.event, ApprovalFiled)):
            return to
        if filed.via and not await _if_pending(log, (stored, filed), record):
            # Only the session that asked can tell that its request is over.
            filed = filed.model_copy(update={"via": None})
        return _route_to(filed, f"/approve {argument}")
    filings = (await _filings(log))[-MOST_REQUESTS_SEARCHED:]
    waiting = [request for each in filings if (request := await _if_pending(log, each, record))]
    match [request for request in waiting if _answered_in(request.filed)[1] == to.session_key] or waiting:
        case []:
            return to
        case [request]:
            return _route_to(request.filed, f"/approve {request.code} {verdict}".strip())
    lines = "\n".join(f"/approve {each.code} ({each.filed.agent_id})" for each in waiting)
    notice = tr("Several requests are waiting. Answer one of them by its code:\n{lines}", lines=lines)
    return Refusal("several approvals wait.", notice, to.session_key)


async def _just_asked(
    log: Log, record: Record, message: MessageReceived, to: Route
) -> PendingApproval | None:
    """Returns the request that a plain yes or no answers, where it can mean nothing else.

    That is so if the request has been shown in this chat, and either is the last thing that was said there or
    holds up this session. A script's request is shown elsewhere, so its "yes" approves nothing.
    """
    if not (filings := await _filings(log)):
        return None
    last = await log.last(subjects.outbound(message.address))
    code = last.event.approval if last and isinstance(last.event, ReplyReady) else None
    shown = [each for each in filings if code and each[0].subject == subjects.approval(code)]
    own = [each for each in filings if each[1].session_key == to.session_key]
    for filing in (*shown, *own[-MOST_SEARCHED_IN_A_SESSION:]):
        if request := await _if_pending(log, filing, record):
            is_current = request.code == code or request.question.in_reply_to
            quotes_another = message.quoted and request.code not in message.quoted
            if is_current and not quotes_another and await _was_shown(log, request, record, message.address):
                return request
    return None


async def _was_shown(log: Log, request: PendingApproval, answer: Record, chat: Address) -> bool:
    """Whether the question had reached this chat when the answer was written."""
    question = request.question
    if chat.channel in OWNER_CHANNELS:
        # Over HTTP each request may be a chat of its own.
        return question.to.channel == chat.channel
    if question.to != chat:
        return False
    # The answer can be stored a moment before the confirmation of the send.
    for pause in (0, 0.05, 0.2):
        await asyncio.sleep(pause)
        async with aclosing(log.read(subjects.delivery(chat), after=request.seq)) as records:
            async for record in records:
                if (
                    isinstance(sent := record.event, SendConfirmed | SendUnconfirmed)
                    and sent.part.reply == question.id
                ):
                    return record.time <= answer.time + CONFIRMATION_DELAY
    return False


async def _filings(log: Log) -> list[Filing]:
    """Returns the record of each request for approval that was ever made, oldest first."""
    records = {record.subject: record async for record in log.read(subjects.ALL_APPROVALS)}
    return [(record, record.event) for record in records.values() if isinstance(record.event, ApprovalFiled)]


async def _if_pending(log: Log, filing: Filing, answer: Record) -> PendingApproval | None:
    """The request, if it had been asked and was not settled when the answer was written."""
    stored, filed = filing
    call = code = question = None
    async with aclosing(log.read(subjects.session(filed.session_key), after=stored.seq)) as records:
        async for record in records:
            if record.seq > answer.seq:
                break
            match event := record.event:
                case ApprovalNeeded() if subjects.approval(event.code) == stored.subject:
                    call = event.request
                case ReplyRequested(reply=ReplyReady(approval=str(asked))) if (
                    subjects.approval(asked) == stored.subject
                ):
                    code, question = asked, event.reply
                case CommandAnswered(verdict=(answered, _)) if answered == code:
                    return None
                case ToolFinished() if event.request == call:
                    return None
                case TurnEnded():
                    return None
    return PendingApproval(code, filed, question, stored.seq) if code and question else None


def _answered_in(filed: ApprovalFiled) -> tuple[str, str]:
    return filed.via or (filed.agent_id, filed.session_key)


def _route_to(filed: ApprovalFiled, text: str) -> Route:
    return Route(*_answered_in(filed), OWNER, from_owner=True, text=text)
