"""`/approve`: the owner's answer to a request for approval."""

from typing import get_args

from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.approval_answers import code_and_rest, verdict_in
from clawbus_common.events.base import Address
from clawbus_common.events.channel import AGENT_CHANNEL
from clawbus_common.events.steering import ApprovalFiled, CommandAnswered, Verdict
from clawbus_common.text.i18n import tr, translatable
from clawbus_runner.core.approvals import grant_for_task, meaning_of
from clawbus_runner.slash_commands.invocation import Invocation, choose
from clawbus_runner.team.task_grants import grant_to_task

CONFIRMATIONS: dict[Verdict, str] = {
    "yes": translatable("Approved."),
    "once": translatable("Approved, once."),
    "task": translatable("Approved for this task."),
    "always": translatable("Approved from now on."),
    "deny": translatable("Denied."),
}


async def approve(call: Invocation) -> CommandAnswered:
    """Gives the owner's verdict on the question that is waiting, in this session or in one that works for it."""
    call.require_owner()
    turn, (code, rest) = call.context.state.turn, code_and_rest(call.argument)
    if not (turn and (question := turn.question) and code in (None, question.needed.code)):
        return await _pass_on(call, code, rest)
    verdict = meaning_of(_verdict(rest), question.needed)
    # Before the answer is recorded, so that the task's other sessions find it once the question has closed.
    if grant := grant_for_task(question.needed, verdict):
        await grant_to_task(call.log, turn.origin, call.message.session_key, grant)
    return call.answer(tr(CONFIRMATIONS[verdict]), verdict=(question.needed.code, verdict))


async def _pass_on(call: Invocation, code: str | None, rest: str) -> CommandAnswered:
    """Hands the answer to the session that asked this one's caller."""
    message, command = call.message, call.context.state.command
    record = await call.log.last(subjects.approval(code)) if code else None
    filed = record.event if record else None
    is_for_here = isinstance(filed, ApprovalFiled) and filed.via == (message.agent_id, message.session_key)
    if not (code and record and command and isinstance(filed, ApprovalFiled) and is_for_here):
        raise ClawbusError(tr("No such request is waiting. It may have been answered, or have expired."))
    verdict = _verdict(rest)
    copy = command.message.model_copy(
        update={
            "session_key": filed.session_key,
            "agent_id": filed.agent_id,
            "reply_to": Address(channel=AGENT_CHANNEL, chat=message.session_key),
            "attachments": (),
        }
    )
    await call.log.append(subjects.session(filed.session_key), copy, command.origin, key=copy.id)
    answer = call.answer(tr(CONFIRMATIONS[verdict]), verdict=(code, verdict))
    return answer.model_copy(update={"passed_on_for": record.origin.cause})


def _verdict(words: str) -> Verdict:
    return verdict_in(words) or choose(words or "yes", get_args(Verdict))
